// A call, as the app has laid it out. Everything in it is an agent's text, and stays text.

import type { JSX } from "preact";

import type { Fact, ShownCall, ShownRow } from "../generated";
import { Icon } from "./icons";

export function Rows({ rows }: { rows: ShownRow[] }): JSX.Element {
  return (
    <div class="card call">
      {rows.map(({ kind, label, spans }, at) => (
        <p key={at} data-kind={kind}>
          <span class="name">{label}</span>
          <span class="text">
            {spans.map(([text, isMarked], at) => (isMarked ? <mark key={at}>{text}</mark> : text))}
          </span>
        </p>
      ))}
    </div>
  );
}

export function Facts({ facts }: { facts: Fact[] }): JSX.Element {
  return (
    <dl class="facts">
      {facts.map((fact) => (
        <div key={fact.label}>
          <dt>{fact.label}</dt>
          <dd>{fact.value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Call({ shown }: { shown: ShownCall }): JSX.Element {
  return (
    <>
      {shown.risks.length > 0 && (
        <ul class="risks" aria-label="Risks">
          {shown.risks.map((risk) => (
            <li key={risk} class="tag asked">
              <Icon name="warning" />
              {risk}
            </li>
          ))}
        </ul>
      )}
      <Rows rows={shown.rows} />
    </>
  );
}
