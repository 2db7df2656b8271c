// Pairing: a code is scanned or pasted, and the person compares a short key on both screens.

import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { sentence } from "../../../ui/src/words";
import { core, pair, session } from "../app";
import { canHavePasskey, makePasskey } from "../passkey";
import { takeLinkedCode } from "../places";
import { scan } from "../scan";
import { messageOf, state, update } from "../state";
import { Button } from "./controls";
import { Banner, Offline, Plain } from "./frame";

const SINCE = {
  lost: [
    "This phone has lost its key",
    "The browser has cleared it. Pair again, and revoke the old entry on your computer.",
  ],
  revoked: ["This phone has been revoked", "It gets no more requests, and can answer none. To use it, pair again."],
  declined: ["Your computer declined", "To try again, get a new code."],
  code: ["That code is used up", "A code works once, for a few minutes. Get a new one."],
} as const;

const AGENT = navigator.userAgent;
/** An iPad calls itself a Mac. */
const APPLE =
  /iPhone|iPad/.exec(AGENT)?.[0] ?? (AGENT.includes("Macintosh") && navigator.maxTouchPoints > 1 ? "iPad" : "");

/** There, the installed app shares nothing with the browser, and only it can ring. */
export const MUST_INSTALL = APPLE !== "" && !matchMedia("(display-mode: standalone)").matches;

function Scanner({ seen, failed }: { seen: (text: string) => void; failed: (why: string) => void }): JSX.Element {
  const video = useRef<HTMLVideoElement>(null);
  useEffect(() => {
    const ending = new AbortController();
    if (video.current) scan(video.current, seen, ending.signal).catch((error: unknown) => failed(messageOf(error)));
    return () => ending.abort();
  }, []);
  return <video ref={video} autoplay muted playsInline aria-label="The camera's view" />;
}

function Fault({ why }: { why?: string }): JSX.Element {
  return <div role="alert">{why !== undefined && <Banner tone="denied" icon="warning" title={sentence(why)} />}</div>;
}

function Naming({ code, cancel }: { code: string; cancel: () => void }): JSX.Element {
  const { relay } = core.call("code", { text: code });
  const [name, setName] = useState(APPLE || (AGENT.includes("Android") ? "Android phone" : "Phone"));
  const [passkey, setPasskey] = useState<"none" | "wanted" | "declined">();
  const [fault, setFault] = useState<string>();
  useEffect(() => void canHavePasskey().then((can) => setPasskey(can ? "wanted" : "none")), []);
  const begin = async (wantsPasskey: boolean): Promise<void> => {
    try {
      const made = wantsPasskey ? await makePasskey(name) : undefined;
      if (wantsPasskey && !made) throw new Error("no passkey was made");
      await pair(code, name.trim(), made);
    } catch (error) {
      if (wantsPasskey) setPasskey("declined");
      setFault(messageOf(error));
    }
  };
  const isHeld = passkey === undefined || name.trim() === "";
  const actions = (
    <>
      <Button look="primary" isHeld={isHeld} does={() => begin(passkey !== "none")}>
        Pair
      </Button>
      {passkey === "declined" && (
        <Button isHeld={isHeld} does={() => begin(false)}>
          Pair without a passkey
        </Button>
      )}
      <button class="plain" onClick={cancel}>
        Cancel
      </button>
    </>
  );
  return (
    <Plain title="Pair this phone?" actions={actions}>
      <p class="quiet">{`Through ${new URL(relay).host}`}</p>
      <label class="field">
        This phone’s name
        <input type="text" maxLength={60} value={name} onInput={(event) => setName(event.currentTarget.value)} />
      </label>
      {passkey === "wanted" && <p>Pairing makes a passkey, so that every Allow needs your fingerprint or face.</p>}
      {passkey === "declined" && <p>Without a passkey, whoever holds this phone unlocked can allow a call.</p>}
      <Fault why={fault} />
    </Plain>
  );
}

function Installing({ code, skip }: { code?: string; skip: () => void }): JSX.Element {
  const copy = async (): Promise<void> => {
    await navigator.clipboard.writeText(code ?? "");
    update({ notice: { words: "Copied" } });
  };
  const actions = (
    <>
      {code && <Button does={copy}>Copy the code</Button>}
      <button class="plain" onClick={skip}>
        Go on here, with no notifications
      </button>
    </>
  );
  return (
    <Plain title="Install it first" actions={actions}>
      <ol class="steps">
        <li>Tap Share, then Add to Home Screen.</li>
        <li>Open Countersign from the Home Screen.</li>
        <li>Scan or paste the code there.</li>
      </ol>
    </Plain>
  );
}

export function Pairing({ since }: { since?: keyof typeof SINCE }): JSX.Element {
  const [code, setCode] = useState<string>();
  const [way, setWay] = useState<"install" | "scan" | "paste" | undefined>(MUST_INSTALL ? "install" : undefined);
  const [typed, setTyped] = useState("");
  const [fault, setFault] = useState<string>();
  const take = (text: string): void => {
    try {
      core.call("code", { text });
      setCode(text);
      setWay((before) => (before === "install" ? before : undefined));
      setFault(undefined);
    } catch (error) {
      setFault(messageOf(error));
    }
  };
  useEffect(() => {
    const look = (): void => takeLinkedCode(take);
    look();
    addEventListener("hashchange", look);
    return () => removeEventListener("hashchange", look);
  }, []);

  if (way === "install") return <Installing code={code} skip={() => setWay(undefined)} />;
  if (code !== undefined) return <Naming code={code} cancel={() => setCode(undefined)} />;
  const failed = (why: string): void => {
    setFault(why);
    setWay("paste");
  };
  const turnTo = (next: "scan" | "paste"): void => {
    setFault(undefined);
    setWay(next);
  };
  const actions = (
    <>
      {way === "paste" && (
        <>
          <textarea
            rows={3}
            class="code"
            aria-label="The code"
            placeholder="Paste the code here"
            autocapitalize="none"
            spellcheck={false}
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
          <button class="primary" onClick={() => take(typed)}>
            Continue
          </button>
        </>
      )}
      {way !== "scan" && (
        <button class={way ? undefined : "primary"} onClick={() => turnTo("scan")}>
          Scan the code
        </button>
      )}
      {way !== "paste" && <button onClick={() => turnTo("paste")}>Paste the code</button>}
    </>
  );
  return (
    <Plain title={since ? SINCE[since][0] : "Answer your agents from here"} actions={actions}>
      {since && <p>{SINCE[since][1]}</p>}
      {way === "scan" ? (
        <Scanner seen={take} failed={failed} />
      ) : (
        <p>
          On your computer, open Connections in Countersign and add a phone, or run{" "}
          <code>countersign devices add --phone</code>.
        </p>
      )}
      {!since && !way && <p class="quiet">If this phone was paired before, the browser has cleared its key.</p>}
      <Fault why={fault} />
    </Plain>
  );
}

export function Confirming({ isIntroduced }: { isIntroduced: boolean }): JSX.Element {
  const actions = <Button does={() => session().unpair()}>Cancel</Button>;
  return (
    <Plain title="Compare the keys" actions={actions}>
      <p class="key code">{state.standing?.short_key}</p>
      <p role="status">
        {isIntroduced ? "Allow it on your computer only if that shows the same key." : "Reaching your computer…"}
      </p>
      <Offline />
      {state.link === "online" && <Fault why={state.refusal} />}
    </Plain>
  );
}
