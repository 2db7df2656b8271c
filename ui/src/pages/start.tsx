// First start: from nothing to a gated agent and an answered request.

import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";

import { call, useApp, useLoad } from "../api";
import type { AgentRow, AllowList } from "../generated";
import { AllowButton, Button, Switch } from "../parts/controls";
import { Icon } from "../parts/icons";
import { Await, Header, Modal, Prose, Row, Section, Sheet } from "../parts/layout";
import { count, sentence } from "../words";

function Step({ isDone }: { isDone: boolean }): JSX.Element {
  return <span class={isDone ? "mark allowed" : "mark open"}>{isDone && <Icon name="check" />}</span>;
}

function Agent({ agent, reload }: { agent: AgentRow; reload: () => void }): JSX.Element {
  const { name, title, is_gated, is_exposed, decides, obstacles, gaps } = agent;
  const exposure = is_exposed ? ["A repository could switch that off, unless you protect it with your password"] : [];
  const about = is_gated
    ? ["Gated from its next start", ...exposure, ...gaps.map(sentence)].join(". ")
    : ["Its calls run without Countersign", ...obstacles.map(sentence)].join(". ");
  return (
    <>
      <Row lead={<Step isDone={is_gated} />} title={title} about={about}>
        {is_exposed && (
          <Button label={`Protect ${title}`} does={() => call("protect_agents", { names: [name] }).finally(reload)}>
            Protect…
          </Button>
        )}
        <Button
          look="plain"
          label={`${is_gated ? "Stop gating" : "Gate"} ${title}`}
          does={() =>
            (is_gated ? call("ungate_agent", { name }) : call("gate_agents", { names: [name] })).finally(reload)
          }
        >
          {is_gated ? "Stop gating" : "Gate"}
        </Button>
      </Row>
      {is_gated && decides !== null && (
        <Row
          lead={<span class="mark none" />}
          title="Let it decide the routine, and ask me what it would ask"
          about={`Only while ${title}’s own checks are on. Your stricter rules hold, dangerous calls ask, and all is recorded`}
        >
          <Switch
            label={`Let ${title} decide the routine`}
            on={decides}
            set={(on) => call("change_setting", { change: { agent_decides: { agent: name, on } } }).finally(reload)}
          />
        </Row>
      )}
    </>
  );
}

const LOOK_AGAIN_MS = 3000;

function useTicks(everyMs: number): number {
  const [ticks, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((count) => count + 1), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return ticks;
}

function Agents(): JSX.Element {
  // The person may run `countersign install` in a terminal meanwhile.
  const agents = useLoad(() => call("agents", {}), [useTicks(LOOK_AGAIN_MS)]);
  const found = agents.value?.filter((agent) => agent.is_found || agent.is_gated) ?? [];
  const names = found.filter((agent) => !agent.is_gated).map((agent) => agent.name);
  const gateAll = (
    <Button look="primary" does={() => call("gate_agents", { names }).finally(agents.retry)}>
      {names.length === 1 ? "Gate it" : `Gate all ${names.length}`}
    </Button>
  );
  return (
    <Section
      title="1. Gate your agents"
      about="A gated agent waits for your answer before it does anything that is not harmless."
      action={names.length > 0 ? gateAll : undefined}
    >
      <Await loaded={agents}>
        {(all) => (
          <ul class="card">
            {found.map((agent) => (
              <Agent key={agent.name} agent={agent} reload={agents.retry} />
            ))}
            {found.length === 0 && (
              <Row
                title="No agents found on this computer"
                about={`Countersign works with ${all.map((agent) => agent.title).join(", ")}.`}
              >
                <button onClick={agents.retry}>Look again</button>
              </Row>
            )}
          </ul>
        )}
      </Await>
    </Section>
  );
}

function Import({ list, close }: { list: AllowList; close: () => void }): JSX.Element {
  const { title, words, toml } = list.proposal;
  return (
    <Modal title={`Import from ${title}`} close={close}>
      <div class="block plain-text" tabIndex={0} role="group" aria-label="The rules">
        {words.map((rule, at) => (
          <p key={at}>{rule}</p>
        ))}
        {list.left_behind.map((entry, at) => (
          <p key={at} class="quiet">
            <Prose text={entry} />
          </p>
        ))}
      </div>
      <div class="buttons">
        <button onClick={close}>Cancel</button>
        <AllowButton look="primary" content={toml} does={() => call("accept", { toml, imported: true }).finally(close)}>
          {`Import ${count(words.length, "rule")}`}
        </AllowButton>
      </div>
    </Modal>
  );
}

function AllowLists(): JSX.Element {
  const lists = useLoad(() => call("allow_lists", {}), [useApp().status.policy]);
  const [open, setOpen] = useState<AllowList>();
  return (
    <Section
      title="2. Keep what you already allow"
      about="Your agents’ allow lists can become rules, so that you are not asked again."
    >
      <Await loaded={lists}>
        {(all) => (
          <ul class="card">
            {all.map((list) => (
              <Row
                key={list.file}
                lead={<Step isDone={false} />}
                title={`${count(list.proposal.words.length, "rule")} from ${list.proposal.title}`}
                about={list.file}
              >
                <button onClick={() => setOpen(list)}>Review and import</button>
              </Row>
            ))}
            {all.length === 0 && <Row lead={<Step isDone />} title="Nothing left to import" />}
          </ul>
        )}
      </Await>
      {open && <Import list={open} close={() => setOpen(undefined)} />}
    </Section>
  );
}

function AtHand(): JSX.Element {
  const settings = useLoad(() => call("settings", {}), []);
  return (
    <Section title="3. Keep it at hand">
      <Await loaded={settings}>
        {({ command, start_at_login }) => (
          <ul class="card">
            <Row lead={<Step isDone={command.is_linked} />} title="The countersign command" about={command.words}>
              {!command.is_linked && (
                <Button does={() => call("change_setting", { change: "link_command" }).finally(settings.retry)}>
                  Put it on the PATH
                </Button>
              )}
            </Row>
            <Row lead={<Step isDone={start_at_login} />} title="Start at login" about="In the tray, with no window">
              <Switch
                label="Start at login"
                on={start_at_login}
                set={(on) => call("change_setting", { change: { start_at_login: on } }).finally(settings.retry)}
              />
            </Row>
          </ul>
        )}
      </Await>
    </Section>
  );
}

export function StartPage(): JSX.Element {
  const { status, go } = useApp();
  const [result, setResult] = useState<string>();
  const finish = (): Promise<null> => call("change_setting", { change: "set_up" }).then(() => (go("inbox"), null));
  return (
    <>
      <Header title={status.is_set_up ? "Set up" : "Welcome to Countersign"}>
        <span class="grow" />
        {!status.is_set_up && <Button does={finish}>Done</Button>}
      </Header>
      <Sheet>
        <Agents />
        <AllowLists />
        <AtHand />
        <Section title="4. See how it asks">
          <ul class="card">
            <Row
              lead={<Step isDone={result !== undefined} />}
              title="A sample request"
              about={<span role="status">{result ?? "Nothing runs, whatever you answer"}</span>}
            >
              <Button does={() => call("sample_request", {}).then((said) => (setResult(said), null))}>
                Raise a sample request
              </Button>
            </Row>
          </ul>
        </Section>
      </Sheet>
    </>
  );
}
