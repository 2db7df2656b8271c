import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { asFault, call, useLoad, type Notice } from "../api";
import type { Kind, RuleForm } from "../generated";
import { AllowButton, Check, Input, Labelled, options, Select } from "../parts/controls";
import { Modal, Prose } from "../parts/layout";
import { DAY, HOUR, sentence } from "../words";

export const NEW_RULE: RuleForm = {
  id: null,
  effect: "allow",
  kind: "shell",
  subject: "",
  activity: null,
  place: "",
  tool: "",
  exact: false,
  project: "",
  lasts_seconds: 0,
  trial: false,
  note: "",
};

export const KINDS = options<Kind>(
  ["shell", "Run a command"],
  ["read", "Read a file"],
  ["write", "Write a file"],
  ["fetch", "Fetch a URL"],
  ["server", "Use an MCP tool"],
  ["agent_tool", "Use an agent’s tool"],
  ["activity", "Do a kind of work"],
);

/** The field's label, an example of a call, and an example of a rule. */
export const HINTS: Record<Kind, [string, string, string]> = {
  shell: ["Command", "git push origin main", "git status"],
  read: ["Files", ".env", "docs/**"],
  write: ["Files", "src/main.rs", "src/**"],
  fetch: ["Host or URL", "https://example.com/page", "*.example.com"],
  server: ["Server", "github", "github"],
  agent_tool: ["Tool", "WebSearch", "WebSearch"],
  activity: ["Kind of work", "", ""],
};

const ACTIVITIES = options<string | null>(
  ["looks", "Only looking at the project"],
  ["everyday", "Everyday work: edits, builds, tests and local git"],
  ["reads-elsewhere", "Reading another folder, host or service"],
  ["unknown", "Running a program that Countersign does not know"],
  ["inline-code", "Running inline code, as with python -c"],
  ["installs", "Installing packages"],
  ["changes-remote", "Changing a remote, as with git push"],
  ["dangerous", "Dangerous work: destroying, secrets, root"],
);

const EFFECTS = options(
  ["allow", "Allow"],
  ["ask-session", "Ask in each session"],
  ["ask-each", "Ask each time"],
  ["deny", "Deny"],
);
const LIVES = options<number | null>(
  [0, "For good"],
  [HOUR, "For an hour"],
  [DAY, "For a day"],
  [7 * DAY, "For a week"],
  [30 * DAY, "For 30 days"],
);

export function RuleEditor({ start, close }: { start: RuleForm; close: () => void }): JSX.Element {
  const [form, setForm] = useState(start);
  const [refusal, setRefusal] = useState<string>();
  const set =
    <Key extends keyof RuleForm>(key: Key) =>
    (value: RuleForm[Key]) => {
      setForm({ ...form, [key]: value });
      setRefusal(undefined);
    };
  const isFilled = form.kind === "activity" ? form.activity !== null : form.subject.trim() !== "";
  const described = useLoad(
    async () => ({ form, words: isFilled ? await call("describe_rule", { form }) : "" }),
    [form],
  );
  const known = useLoad(() => call("facets", {}), []).value?.projects ?? [];
  const own =
    start.project !== "" && !known.some((project) => project.value === start.project)
      ? options([start.project, start.project])
      : [];
  const lives = start.lasts_seconds === null ? [...options<number | null>([null, "As it is"]), ...LIVES] : LIVES;
  const [label, , example] = HINTS[form.kind];
  const problem = refusal ?? described.fault?.message;
  const save = (): Promise<Notice | null> =>
    call("save_rule", { form }).then(
      (changed) => (close(), changed),
      (error: unknown) => (setRefusal(asFault(error).message), null),
    );
  return (
    <Modal title={start.id === null ? "Add a rule" : "Edit the rule"} close={close}>
      <div class="form">
        <Labelled label="Effect">
          <Select label="Effect" value={form.effect} among={EFFECTS} set={set("effect")} />
        </Labelled>
        <Labelled label="Kind">
          <Select label="Kind" value={form.kind} among={KINDS} set={set("kind")} isFixed={start.id !== null} />
        </Labelled>
        {form.kind !== "activity" && (
          <Labelled label={label}>
            <Input isCode label={label} hint={example} value={form.subject} set={set("subject")} />
          </Labelled>
        )}
        {(form.kind === "shell" || form.kind === "activity") && (
          <Labelled label="Kind of work">
            <Select
              label="Kind of work"
              value={form.activity}
              among={[
                ...options<string | null>([null, form.kind === "shell" ? "As the words say" : "Choose one"]),
                ...ACTIVITIES,
              ]}
              set={set("activity")}
            />
          </Labelled>
        )}
        {form.kind === "shell" && (form.activity !== null || start.place !== "" || form.place !== "") && (
          <Labelled label="Acting on">
            <Input
              isCode
              label="Acting on"
              hint="A host, repository, account or folder; optional"
              value={form.place}
              set={set("place")}
            />
          </Labelled>
        )}
        {form.kind === "server" && (
          <Labelled label="Tool">
            <Input isCode label="Tool" hint="A name, or * for all" value={form.tool} set={set("tool")} />
          </Labelled>
        )}
        {(form.kind === "shell" || form.kind === "fetch") && (
          <Check label="Only exactly this" on={form.exact} set={set("exact")} />
        )}
        <Labelled label="Where">
          <Select
            label="Where"
            value={form.project}
            among={[...options(["", "In every project"]), ...own, ...known]}
            set={set("project")}
          />
        </Labelled>
        <Labelled label="How long">
          <Select label="How long" value={form.lasts_seconds} among={lives} set={set("lasts_seconds")} />
        </Labelled>
        <Labelled label="Note">
          <Input
            label="Note"
            hint={form.effect === "deny" ? "The agent is told this" : "Optional"}
            value={form.note}
            set={set("note")}
          />
        </Labelled>
        <Check label="On trial: only record what it would have done" on={form.trial} set={set("trial")} />
      </div>
      <p class={problem ? "preview denied" : "preview"} role="status">
        {problem ? <Prose text={sentence(problem)} /> : described.value?.words || "The rule appears here in words."}
      </p>
      {form.kind === "activity" && form.activity === "everyday" && form.effect === "allow" && (
        <p class="quiet">Everyday work lets the agent run code that it wrote.</p>
      )}
      <div class="buttons">
        <button onClick={close}>Cancel</button>
        <AllowButton
          look="primary"
          content=""
          isHeld={described.value?.form !== form || described.value.words === ""}
          does={save}
        >
          Save
        </AllowButton>
      </div>
    </Modal>
  );
}
