import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { call, useApp, useLoad } from "../api";
import type { Kind, RuleForm, RuleRow } from "../generated";
import { AllowButton, Button, Input, Search, Select } from "../parts/controls";
import { Icon, type IconName } from "../parts/icons";
import { Await, Header, joined, Prose, Row, Section, Sheet } from "../parts/layout";
import { count, relative, sentence } from "../words";
import { HINTS, KINDS, NEW_RULE, RuleEditor } from "./rule-editor";

const TONES: Record<string, string> = { allow: "allowed", harmless: "allowed", deny: "denied" };

const MARKS: Record<string, IconName> = { allow: "check", deny: "cross" };

function Verdict({ verdict }: { verdict: string }): JSX.Element {
  return <span class={`tag verdict ${TONES[verdict] ?? "asked"}`}>{sentence(verdict.replace("-", " "))}</span>;
}

function TryBox(): JSX.Element {
  const [tried, setTried] = useState({ kind: "shell" as Kind, subject: "", tool: "", folder: "" });
  const isComplete = tried.subject.trim() !== "" && (tried.kind !== "server" || tried.tool.trim() !== "");
  const result = useLoad(async () => (isComplete ? call("try_call", tried) : null), [tried, useApp().status.policy]);
  return (
    <Section title="Try a call" about="See what your rules would do. Nothing runs.">
      <div class="card">
        <div class="row">
          <Select
            label="Kind of call"
            value={tried.kind}
            among={KINDS.slice(0, -2)}
            set={(kind) => setTried({ ...tried, kind })}
          />
          <Input
            isCode
            label="Call to try"
            hint={HINTS[tried.kind][1]}
            value={tried.subject}
            set={(subject) => setTried({ ...tried, subject })}
          />
          {tried.kind === "server" && (
            <Input
              isCode
              label="Tool to try"
              hint="create_issue"
              value={tried.tool}
              set={(tool) => setTried({ ...tried, tool })}
            />
          )}
          <span class="folder">
            <Input
              label="Project folder"
              hint="Project folder"
              value={tried.folder}
              set={(folder) => setTried({ ...tried, folder })}
            />
          </span>
        </div>
        <div role="status">
          {result.fault && (
            <p class="row quiet">
              <Prose text={sentence(result.fault.message)} />
            </p>
          )}
          {result.value && (
            <ul class="tried">
              <Row lead={<Verdict verdict={result.value.verdict} />} title={sentence(result.value.because)} />
              {result.value.parts.length > 1 &&
                result.value.parts.map((part, at) => (
                  <Row
                    key={at}
                    lead={<Verdict verdict={part.verdict} />}
                    title={<code>{part.part}</code>}
                    about={sentence(part.because)}
                  />
                ))}
            </ul>
          )}
          {result.value && tried.folder === "" && (
            <p class="row quiet">That is outside any project. Give a project’s folder to try its rules too.</p>
          )}
        </div>
      </div>
    </Section>
  );
}

function Suggestions(): JSX.Element | null {
  const loaded = useLoad(() => call("suggestions", {}), [useApp().status.policy]);
  if (!loaded.fault && !loaded.value?.length) return null;
  return (
    <Section title="Suggestions" about="Calls that you keep allowing, and have never denied.">
      <Await loaded={loaded}>
        {(suggestions) => (
          <ul class="card">
            {suggestions.map(({ title, words, toml }) => (
              <Row key={toml} title={words.join(". ")} about={title}>
                <AllowButton
                  content={JSON.stringify(suggestions)}
                  label={`Add: ${words.join(". ")}`}
                  does={() => call("accept", { toml, imported: false })}
                >
                  Add
                </AllowButton>
              </Row>
            ))}
          </ul>
        )}
      </Await>
    </Section>
  );
}

function RuleLine({
  rule,
  layout,
  edit,
}: {
  rule: RuleRow;
  layout: string;
  edit: (form: RuleForm) => void;
}): JSX.Element {
  const { go } = useApp();
  const { id, words } = rule;
  const use =
    rule.trial !== null
      ? `On trial: would have decided ${count(rule.trial, "call")}`
      : rule.last_used === null
        ? "Never used"
        : `Used ${relative(rule.last_used)}`;
  const about = joined(
    rule.reach,
    `${rule.origin} ${relative(rule.made)}`,
    rule.expires !== null && `Ends ${relative(rule.expires)}`,
    use,
    rule.note && `“${rule.note}”`,
  );
  const revoke = {
    look: "plain",
    label: `Revoke: ${words}`,
    does: () => call("revoke_rule", { id }),
    children: "Revoke",
  } as const;
  return (
    <Row
      lead={
        <span class={`mark ${rule.trial === null ? (TONES[rule.effect] ?? "asked") : "open"}`}>
          <Icon name={MARKS[rule.effect] ?? "question"} />
        </span>
      }
      title={words}
      about={about}
    >
      {rule.last_used !== null && (
        <button class="plain" aria-label={`Calls of: ${words}`} onClick={() => go("history", { id, words })}>
          Calls
        </button>
      )}
      {rule.trial !== null && (
        <AllowButton
          content={layout}
          look="plain"
          label={`Enforce: ${words}`}
          does={() => call("enforce_rule", { id })}
        >
          Enforce
        </AllowButton>
      )}
      {rule.is_editable && (
        <Button
          look="plain"
          label={`Edit: ${words}`}
          does={() => call("rule_form", { id }).then((form) => (edit(form), null))}
        >
          Edit
        </Button>
      )}
      {rule.effect === "allow" ? <Button {...revoke} /> : <AllowButton content={layout} {...revoke} />}
    </Row>
  );
}

export function RulesPage(): JSX.Element {
  const { status } = useApp();
  const [search, setSearch] = useState("");
  const [form, setForm] = useState<RuleForm>();
  const list = useLoad(() => call("rules", { search }), [search, status.policy, status.history]);
  return (
    <>
      <Header title="Rules">
        <span class="grow" />
        <Search label="Search rules" value={search} set={setSearch} />
        <button class="primary" onClick={() => setForm(NEW_RULE)}>
          Add a rule
        </button>
      </Header>
      <Sheet>
        <TryBox />
        <Section title="Your rules" about="The strictest rule that matches wins. With none, you are asked.">
          <Await loaded={list}>
            {({ rules, matching, total }) => (
              <ul class="card">
                {rules.map((rule) => (
                  <RuleLine key={rule.id} rule={rule} layout={status.policy} edit={setForm} />
                ))}
                {total === 0 && (
                  <Row
                    title="No rules yet"
                    about="Answering a request with Always allow makes one. You can also add your own."
                  />
                )}
                {total > 0 && matching === 0 && <Row title="No rules match" about="Try fewer words." />}
                {matching > rules.length && (
                  <Row title={`And ${count(matching - rules.length, "older rule")}`} about="Search to find them." />
                )}
              </ul>
            )}
          </Await>
        </Section>
        {search === "" && <Suggestions />}
      </Sheet>
      {form && <RuleEditor start={form} close={() => setForm(undefined)} />}
    </>
  );
}
