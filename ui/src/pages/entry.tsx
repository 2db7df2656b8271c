// One past call, and the rule that can be made or revoked from it.

import type { JSX } from "preact";

import { call, useApp, useLoad } from "../api";
import type { EntryRow } from "../generated";
import { Call, Facts, Rows } from "../parts/call";
import { AllowButton } from "../parts/controls";
import { Icon } from "../parts/icons";
import { Await, Prose, Row } from "../parts/layout";

interface Props {
  id: string;
  row: EntryRow;
  close: () => void;
  follow: (conversation: string) => void;
}

export function EntryPane({ id, row, close, follow }: Props): JSX.Element {
  const entry = useLoad(() => call("entry", { id }), [useApp().status.policy, row.outcome]);
  return (
    <section class="pane scroll padded" aria-label="The call" tabIndex={0}>
      <div class="line">
        <h2 class={`grow outcome ${row.tone}`}>{row.outcome}</h2>
        <button class="plain" aria-label="Close the call" onClick={close}>
          <Icon name="cross" />
        </button>
      </div>
      <Await loaded={entry}>
        {({ explanation, facts, call: shown, whole, rules, proposals, conversation }) => {
          const content = JSON.stringify([rules, proposals]);
          return (
            <>
              <p>
                <Prose text={explanation} />
              </p>
              <Call shown={shown} />
              {whole !== null && (
                <details>
                  <summary>All of it</summary>
                  <Rows rows={whole} />
                </details>
              )}
              <Facts facts={facts} />
              {conversation !== null && <button onClick={() => follow(conversation)}>Show this conversation</button>}
              {rules.length + proposals.length > 0 && (
                <ul class="card">
                  {rules.map((rule) => (
                    <Row key={rule.value} title={null} about={rule.label}>
                      <AllowButton content={content} does={() => call("revoke_rule", { id: rule.value })}>
                        Revoke the rule
                      </AllowButton>
                    </Row>
                  ))}
                  {proposals.map(({ title, words, toml }) => (
                    <Row key={title} title={null} about={words.join(". ")}>
                      <AllowButton content={content} does={() => call("accept", { toml, imported: false })}>
                        {title}
                      </AllowButton>
                    </Row>
                  ))}
                </ul>
              )}
            </>
          );
        }}
      </Await>
    </section>
  );
}
