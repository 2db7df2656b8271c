import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { asFault, call, useAction, useApp, useLoad } from "../api";
import type { Change, Settings } from "../generated";
import { Button, Input, Labelled, options, Select, submitting, Switch, type Option } from "../parts/controls";
import { Await, Header, Modal, Prose, Row, Section, Sheet } from "../parts/layout";
import { DAY, HOUR, length, sentence } from "../words";

type Apply = (change: Change) => Promise<null>;

const SECRETS = options(["ask", "Ask me"], ["refuse", "Refuse it"], ["off", "Treat it like any other"]);

/** The usual lengths, and the present one if the command line set another. */
function lengths(present: number, usual: number[]): Option<number>[] {
  const all = [...new Set([...usual, present])].sort((left, right) => (left || Infinity) - (right || Infinity));
  return all.map((value) => ({ value, label: value === 0 ? "For good" : length(value) }));
}

function ShortcutKeys({ keys, apply }: { keys: string | null; apply: Apply }): JSX.Element {
  const [isListening, setListening] = useState(false);
  const [run] = useAction();
  const onKeyDown = (event: KeyboardEvent): void => {
    if (!isListening || ["Tab", "Control", "Alt", "Shift", "Meta", "Super"].includes(event.key)) return;
    event.preventDefault();
    event.stopPropagation();
    setListening(false);
    const key = /^[a-z]$/i.test(event.key) ? event.key.toUpperCase() : event.code.replace(/^(Key|Digit)/, "");
    const held = [event.ctrlKey && "Ctrl", event.altKey && "Alt", event.shiftKey && "Shift", event.metaKey && "Super"];
    if (event.key !== "Escape") run(() => apply({ shortcut: [...held, key].filter(Boolean).join("+") }));
  };
  return (
    <>
      {keys !== null && (
        <Button look="plain" label="Remove the shortcut" does={() => apply({ shortcut: null })}>
          Remove
        </Button>
      )}
      <button
        aria-live="polite"
        onClick={(event) => {
          // On macOS a click does not give a button the keyboard.
          event.currentTarget.focus();
          setListening(true);
        }}
        onBlur={() => setListening(false)}
        onKeyDown={onKeyDown}
      >
        {isListening ? "Press the keys…" : (keys ?? "Choose a shortcut")}
      </button>
    </>
  );
}

function RelayEditor({ relay, apply, close }: { relay: string | null; apply: Apply; close: () => void }): JSX.Element {
  const [address, setAddress] = useState(relay ?? "");
  const [secret, setSecret] = useState("");
  const [state, setState] = useState<{ isBusy?: boolean; problem?: string }>({});
  const connect = (): void => {
    if (state.isBusy) return;
    setState({ isBusy: true });
    apply({ relay: { address, secret } }).then(close, (error: unknown) =>
      setState({ problem: sentence(asFault(error).message) }),
    );
  };
  return (
    <Modal title="Choose a relay" close={close}>
      <form onSubmit={submitting(connect)}>
        <div class="form">
          <Labelled label="Address">
            <Input isCode label="Address" hint="wss://relay.example.com" value={address} set={setAddress} />
          </Labelled>
          <Labelled label="Secret">
            <input
              type="password"
              placeholder="If the relay has one"
              value={secret}
              onInput={(event) => setSecret(event.currentTarget.value)}
            />
          </Labelled>
        </div>
        <p class={state.problem ? "preview denied" : "preview"} role="status">
          {(state.problem && <Prose text={state.problem} />) ??
            (state.isBusy
              ? "Connecting…"
              : "A relay carries sealed messages, and cannot read them. With no address, new invites work only on this computer.")}
        </p>
        <div class="buttons">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button class="primary" aria-disabled={state.isBusy}>
            Connect
          </button>
        </div>
      </form>
    </Modal>
  );
}

function Sections({ settings, apply }: { settings: Settings; apply: Apply }): JSX.Element {
  const { tell } = useApp();
  const [isChoosingRelay, setChoosingRelay] = useState(false);
  const [shorter, setShorter] = useState<number>();
  const change = (wanted: Change): void =>
    void apply(wanted).catch((error: unknown) => tell({ message: asFault(error).message, isFault: true }));
  const time = (
    title: string,
    about: string,
    value: number,
    usual: number[],
    set: (seconds: number) => void,
  ): JSX.Element => (
    <Row title={title} about={about}>
      <Select label={title} value={value} among={lengths(value, usual)} set={set} />
    </Row>
  );
  const keep = (seconds: number): void =>
    (seconds || Infinity) < (settings.history_seconds || Infinity)
      ? setShorter(seconds)
      : change({ history_seconds: seconds });
  return (
    <>
      <Section title="This computer">
        <ul class="card">
          <Row title="Start at login" about="In the tray, with no window">
            <Switch label="Start at login" on={settings.start_at_login} set={(on) => apply({ start_at_login: on })} />
          </Row>
          <Row title="Sound" about="With the notification of a new request">
            <Switch label="Sound" on={settings.sound} set={(sound) => apply({ sound })} />
          </Row>
          <Row title="Bring the oldest request forward" about="A shortcut that works in any program">
            <ShortcutKeys keys={settings.shortcut} apply={apply} />
          </Row>
        </ul>
      </Section>
      <Section title="What runs without asking">
        <ul class="card">
          <Row title="Harmless calls" about="Such as reading the project’s files, or git status">
            <Switch label="Harmless calls" on={settings.defaults} set={(defaults) => apply({ defaults })} />
          </Row>
          <Row title="An allowed tool call that holds a secret">
            <Select
              label="An allowed tool call that holds a secret"
              value={settings.on_secret}
              among={SECRETS}
              set={(on_secret) => change({ on_secret })}
            />
          </Row>
          {settings.callers.map((name) => (
            <Row key={name} title={`The Responses caller “${name}”`} about="It answers for itself">
              <Switch label={`${name} answers for itself`} on set={() => apply({ stop_caller: name })} />
            </Row>
          ))}
        </ul>
      </Section>
      <Section title="When an agent finishes">
        <ul class="card">
          <Row title="Wait for my reply" about="Never while you are at its terminal, or under an unattended invite">
            <Select
              label="Wait for my reply"
              value={settings.replies}
              among={options(["off", "No"], ["sandboxes", "In sandboxes"], ["everywhere", "Everywhere"])}
              set={(replies) => change({ replies })}
            />
          </Row>
        </ul>
      </Section>
      <Section title="Relay, timeouts and history">
        <ul class="card">
          <Row title="Relay" about={settings.relay ?? "None: only this computer’s agents can ask"}>
            <button aria-label="Change the relay" onClick={() => setChoosingRelay(true)}>
              Change
            </button>
          </Row>
          {time(
            "Wait for an answer",
            "For this computer’s agents, from their next start",
            settings.wait_seconds,
            [300, 900, 1800, HOUR, 8 * HOUR],
            (wait_seconds) => change({ wait_seconds }),
          )}
          {time(
            "Honour rules while offline",
            "After a sandbox’s last contact with the relay",
            settings.offline_seconds,
            [60, 900, HOUR, DAY],
            (offline_seconds) => change({ offline_seconds }),
          )}
          {time(
            "Signed rules last",
            "While none of your devices is running",
            settings.rule_set_seconds,
            [DAY, 7 * DAY, 30 * DAY],
            (rule_set_seconds) => change({ rule_set_seconds }),
          )}
          <Row title="Show your prompts" about="They name conversations, and appear with requests and in history">
            <Switch label="Show your prompts" on={settings.prompts} set={(prompts) => apply({ prompts })} />
          </Row>
          {time(
            "Keep history",
            "Older calls are deleted",
            settings.history_seconds,
            [7 * DAY, 30 * DAY, 90 * DAY, 365 * DAY, 0],
            keep,
          )}
        </ul>
      </Section>
      <div class="line">
        <p class="grow quiet">Countersign {settings.version}. Closing this window leaves it running.</p>
        <Button does={() => call("quit", {})}>Quit Countersign</Button>
      </div>
      {isChoosingRelay && <RelayEditor relay={settings.relay} apply={apply} close={() => setChoosingRelay(false)} />}
      {shorter !== undefined && (
        <Modal title={`Keep history for ${length(shorter)}?`} close={() => setShorter(undefined)}>
          <p>Older calls are deleted. This cannot be undone.</p>
          <div class="buttons">
            <button onClick={() => setShorter(undefined)}>Cancel</button>
            <Button look="danger" does={() => apply({ history_seconds: shorter }).finally(() => setShorter(undefined))}>
              Delete older calls
            </Button>
          </div>
        </Modal>
      )}
    </>
  );
}

export function SettingsPage(): JSX.Element {
  const settings = useLoad(() => call("settings", {}), [useApp().status.policy]);
  const apply: Apply = (change) => call("change_setting", { change }).finally(settings.retry);
  return (
    <>
      <Header title="Settings" />
      <Sheet>
        <Await loaded={settings}>{(value) => <Sections settings={value} apply={apply} />}</Await>
      </Sheet>
    </>
  );
}
