// This phone: notifications, its keys, and unpairing.

import type { JSX } from "preact";
import { useState } from "preact/hooks";

import { Facts } from "../../../ui/src/parts/call";
import { sentence } from "../../../ui/src/words";
import { session } from "../app";
import { goHome } from "../places";
import { state } from "../state";
import { version } from "../updates";
import { Button, Sheet } from "./controls";
import { Banner, Bar, Offline, Title } from "./frame";
import { MUST_INSTALL } from "./pairing";

async function turnOn(): Promise<void> {
  await Notification.requestPermission();
  await session().renewPush();
}

/** Why the phone does not ring, and the way to make it. */
export function Ringing(): JSX.Element | null {
  const { push } = state;
  if (push === "on" || push === "unknown") return null;
  const words = {
    off: "Turn them on to hear when an agent waits for you.",
    blocked: "They are blocked. Allow them for this app in the phone’s settings.",
    unsupported: MUST_INSTALL ? "Add the app to the Home Screen, and pair it there." : "This browser has no Web Push.",
  };
  return (
    <Banner tone={push === "off" ? "" : "asked"} icon="warning" title="Notifications are off">
      <p>{typeof push === "object" ? `${sentence(push.fault)}.` : words[push]}</p>
      {push === "off" && <Button does={turnOn}>Turn on notifications</Button>}
      {typeof push === "object" && <Button does={turnOn}>Try again</Button>}
    </Banner>
  );
}

export function Settings(): JSX.Element {
  const [isAsking, setAsking] = useState(false);
  const { standing, hasPasskey, push } = state;
  const facts = [
    ["Name", standing?.name],
    ["Key", standing?.short_key],
    ["Computers", standing?.computers.join(", ")],
    ["Relay", standing?.relay],
    ["Out of this phone’s reach", standing?.unreached.join(", ")],
    ["An Allow needs", hasPasskey ? "Your fingerprint or face" : "Only a tap. To add a passkey, pair again."],
    ["Notifications", push === "on" ? "On" : undefined],
    ["Version", version],
  ] as const;
  const unpair = async (): Promise<void> => {
    goHome();
    await session().unpair();
  };
  return (
    <>
      <Bar />
      <main class="stack" tabIndex={0}>
        <Title>This phone</Title>
        <Offline />
        <Ringing />
        <Facts facts={facts.flatMap(([label, value]) => (value ? [{ label, value }] : []))} />
      </main>
      <footer class="stack">
        <button class="danger" onClick={() => setAsking(true)}>
          Unpair
        </button>
      </footer>
      {isAsking && (
        <Sheet title="Unpair this phone?" close={() => setAsking(false)}>
          <p>Its keys and requests are deleted. Revoke it on your computer too, so that it is no longer asked.</p>
          <Button look="danger" does={unpair}>
            Delete its keys
          </Button>
          <button onClick={() => setAsking(false)}>Cancel</button>
        </Sheet>
      )}
    </>
  );
}
