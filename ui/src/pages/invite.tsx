import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";

import { asFault, call } from "../api";
import type { NewInvite } from "../generated";
import { Input, Labelled, options, Select, submitting } from "../parts/controls";
import { Modal, Prose } from "../parts/layout";
import { DAY, sentence } from "../words";

const HOSTS = options(
  ["container", "A container"],
  ["claude-web", "Claude Code on the web"],
  ["codex-cloud", "Codex cloud"],
  ["copilot", "Copilot’s cloud agent"],
  ["cursor-cloud", "Cursor’s cloud agents"],
  ["codespaces", "Codespaces"],
  ["e2b", "E2B"],
  ["github-actions", "GitHub Actions"],
  ["", "Something else: the token alone"],
);
const LIVES = options(
  [0, "Until I revoke it"],
  [DAY, "For a day"],
  [7 * DAY, "For a week"],
  [30 * DAY, "For 30 days"],
  [90 * DAY, "For 90 days"],
);

export function SetUp({
  title,
  about,
  text,
  close,
}: {
  title: string;
  about: string;
  text: string;
  close: () => void;
}): JSX.Element {
  const [said, setSaid] = useState("");
  const block = useRef<HTMLPreElement>(null);
  const copy = (what: string) => (): void => {
    navigator.clipboard.writeText(what).then(
      () => setSaid("Copied"),
      () => {
        if (block.current) getSelection()?.selectAllChildren(block.current);
        setSaid("It is selected; press Ctrl+C to copy it");
      },
    );
  };
  const token = /COUNTERSIGN_TOKEN=(\S+)/.exec(text)?.[1];
  return (
    <Modal title={title} close={close}>
      <p>{about}</p>
      <pre ref={block} class="block" tabIndex={0} role="group" aria-label="The set-up">
        {text}
      </pre>
      <div class="buttons">
        <p class="grow quiet" role="status">
          {said}
        </p>
        {token && <button onClick={copy(token)}>Copy the token</button>}
        <button onClick={copy(text)}>Copy</button>
        <button class="primary" onClick={close}>
          Done
        </button>
      </div>
    </Modal>
  );
}

export function InviteMaker({ hasRelay, close }: { hasRelay: boolean; close: () => void }): JSX.Element {
  const [invite, setInvite] = useState<NewInvite>({ name: "", host: "container", lasts_seconds: 0 });
  const [state, setState] = useState<{ isAsking?: boolean; problem?: string; setUp?: string }>({});
  const make = (): void => {
    if (state.isAsking) return;
    setState({ isAsking: true });
    call("make_invite", { invite: { ...invite, name: invite.name || "Sandbox" } }).then(
      (setUp) => setState({ setUp }),
      (error: unknown) => setState({ problem: sentence(asFault(error).message) }),
    );
  };
  if (state.setUp)
    return (
      <SetUp
        title="Set up the sandbox"
        about="The token is shown only now. Keep it like a password."
        text={state.setUp}
        close={close}
      />
    );
  const advice = hasRelay
    ? "Its requests are labelled with this name."
    : "With no relay, an invite works only on this computer. For a cloud sandbox, first choose a relay in Settings.";
  return (
    <Modal title="Make an invite" close={close}>
      <form onSubmit={submitting(make)}>
        <div class="form">
          <Labelled label="Name">
            <Input label="Name" hint="Sandbox" value={invite.name} set={(name) => setInvite({ ...invite, name })} />
          </Labelled>
          <Labelled label="Used in">
            <Select label="Used in" value={invite.host} among={HOSTS} set={(host) => setInvite({ ...invite, host })} />
          </Labelled>
          <Labelled label="Valid">
            <Select
              label="Valid"
              value={invite.lasts_seconds}
              among={LIVES}
              set={(lasts_seconds) => setInvite({ ...invite, lasts_seconds })}
            />
          </Labelled>
        </div>
        <p class={state.problem ? "preview denied" : "preview"} role="status">
          <Prose
            text={state.problem ?? (state.isAsking ? "Allow it in the dialog, which says what it grants." : advice)}
          />
        </p>
        <div class="buttons">
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button class="primary" aria-disabled={state.isAsking}>
            Make it
          </button>
        </div>
      </form>
    </Modal>
  );
}
