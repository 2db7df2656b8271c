// A call, as the app has laid it out. Everything in it is an agent's text, and stays text.

import type { JSX } from "preact";

import type { Fact, Field, ShownCall } from "../generated";
import { Icon } from "./icons";

function Fields({ fields, look }: { fields: Field[]; look: string }): JSX.Element | null {
  if (fields.length === 0) return null;
  return (
    <dl class={`fields ${look}`}>
      {fields.map((field, at) => (
        <div key={at}>
          <dt>{field.name}</dt>
          <dd>
            {field.head}
            {field.gap && <span class="gap">{field.gap[0]}</span>}
            {field.gap?.[1]}
          </dd>
        </div>
      ))}
    </dl>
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
      <div class="card call">
        <Fields fields={shown.subject} look="subject" />
        {shown.parts.length > 0 && (
          <ol class="parts" aria-label="Parts of the command">
            {shown.parts.map((part, at) => (
              <li key={at}>
                <code class="grow">{part.text}</code>
                <span class={part.needs_answer ? "tag asked" : "tag"}>
                  {part.needs_answer ? "Needs your answer" : "Allowed"}
                </span>
              </li>
            ))}
          </ol>
        )}
        {shown.diff.length > 0 && (
          <div class="diff" role="group" aria-label={shown.diff_name}>
            {shown.diff.map((line, at) => (
              <p key={at} data-kind={line.kind}>
                <span class="sign">{line.mark}</span>
                <span>{line.text}</span>
              </p>
            ))}
          </div>
        )}
        <Fields fields={shown.arguments} look="arguments" />
      </div>
    </>
  );
}
