// What is on show whichever page is open.

import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";

import { call, useApp, type Notice, type PageName } from "../api";
import { count, sentence } from "../words";
import { AllowButton, Button, Switch } from "./controls";
import { Icon, Logo } from "./icons";
import { Prose } from "./layout";

const NOTICE_MS = 8000;

export const PAGES: { name: PageName; title: string; key: string }[] = [
  { name: "inbox", title: "Inbox", key: "1" },
  { name: "conversations", title: "Conversations", key: "7" },
  { name: "history", title: "History", key: "2" },
  { name: "rules", title: "Rules", key: "3" },
  { name: "access", title: "Connections", key: "4" },
  { name: "start", title: "Set up", key: "5" },
  { name: "settings", title: "Settings", key: "6" },
];

export function Sidebar(): JSX.Element {
  const { status, place, go } = useApp();
  return (
    <nav aria-label="Countersign">
      <div class="brand">
        <Logo />
        <span class="wide">Countersign</span>
      </div>
      <ul>
        {PAGES.map(({ name, title, key }) => (
          <li key={name}>
            <button
              aria-current={name === place.page ? "page" : undefined}
              aria-keyshortcuts={`Control+${key}`}
              onClick={() => go(name)}
            >
              <Icon name={name} />
              <span class="wide grow">{title}</span>
              {name === "inbox" && status.waiting > 0 && <span class="badge">{status.waiting}</span>}
              {name === "conversations" && status.finished > 0 && <span class="badge">{status.finished}</span>}
            </button>
          </li>
        ))}
      </ul>
      <p class="unseen" role="status">
        {count(status.waiting, "request")} waiting
      </p>
      <div class="controls">
        <label class="line">
          <span class="wide grow">Do not disturb</span>
          <Switch label="Do not disturb" on={status.is_quiet} set={(on) => call("set_quiet", { on })} />
        </label>
        <Button isHeld={status.is_stopped} does={() => call("set_stopped", { on: true })}>
          <Icon name="stop" />
          <span class="wide">Stop everything</span>
        </Button>
        <p class={status.is_connected ? "connection" : "connection lost"} role="status" title={status.connection}>
          <span class="wide">{status.is_connected ? status.connection : "Not connected"}</span>
        </p>
      </div>
    </nav>
  );
}

export function Banners(): JSX.Element {
  const { status } = useApp();
  return (
    <div role="status">
      {status.is_stopped && (
        <div class="banner denied">
          <Icon name="stop" />
          <p class="grow">Everything is stopped. Every gate refuses every call until you resume.</p>
          <AllowButton content="" does={() => call("set_stopped", { on: false })}>
            Resume
          </AllowButton>
        </div>
      )}
      {!status.is_connected && (
        <div class="banner asked">
          <Icon name="warning" />
          <p class="grow">
            <Prose text={status.connection} />
          </p>
        </div>
      )}
      {status.is_driven && (
        <div class="banner asked">
          <Icon name="warning" />
          <p class="grow">A debugger or WebDriver can drive this window, so only the dialog can allow anything.</p>
        </div>
      )}
    </div>
  );
}

/** A fault, or a change that can be undone, stays until it is dismissed or replaced. */
export function Toast({ notice, dismiss }: { notice?: Notice; dismiss: () => void }): JSX.Element {
  const { tell } = useApp();
  const [serial, setSerial] = useState(0);
  useEffect(() => {
    setSerial(serial + 1);
    if (!notice || notice.isFault || notice.can_undo) return;
    const timer = setTimeout(dismiss, NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice]);
  const undo = (): Promise<null> => call("undo", {}).then(() => (tell({ message: "Undone" }), null));
  return (
    <div class="toasts" aria-live="polite">
      {notice && (
        <div class={notice.isFault ? "toast fault" : "toast"}>
          <Icon name={notice.isFault ? "warning" : "check"} />
          <p class="grow">
            <Prose text={sentence(notice.message)} />
          </p>
          {notice.can_undo && (
            <AllowButton content={String(serial)} look="plain" does={undo}>
              Undo
            </AllowButton>
          )}
          <button class="plain" aria-label="Dismiss" onClick={dismiss}>
            <Icon name="cross" />
          </button>
        </div>
      )}
    </div>
  );
}
