// Web Push. A subscription can end without a word, so it is compared with the relay's on each connection.

import { toHex, type Bytes } from "./bytes";
import type { Connection } from "./relay";
import { messageOf, update, type Push } from "./state";

const TRIES = 4;
const FIRST_WAIT_MS = 2000;

/** Just after a browser's start, it may never answer. */
async function patiently<T>(work: () => Promise<T>, fault: string): Promise<T> {
  for (let tries = 0; tries < TRIES; tries++) {
    const late = new Promise<undefined>((resolve) => setTimeout(resolve, FIRST_WAIT_MS << tries));
    const done = await Promise.race([work(), late]);
    if (done !== undefined) return done;
  }
  throw new Error(fault);
}

function fromBase64url(text: string): Bytes {
  return Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (letter) => letter.charCodeAt(0));
}

async function subscribe(connection: Connection): Promise<Push> {
  const held = await connection.ask({ type: "get_push" });
  if (held?.type === "rejected") throw new Error(held.why);
  if (held?.type !== "push") return "unknown";
  const { pushManager } = await patiently(
    () => navigator.serviceWorker.ready,
    "the app could not be kept on this phone",
  );
  const [applicationServerKey, old] = [fromBase64url(held.key), await pushManager.getSubscription()];
  const oldKey = new Uint8Array(old?.options.applicationServerKey ?? new ArrayBuffer(0));
  if (old?.endpoint === held.endpoint && toHex(oldKey) === toHex(applicationServerKey)) return "on";

  await old?.unsubscribe();
  const { endpoint } = await patiently(
    () => pushManager.subscribe({ userVisibleOnly: true, applicationServerKey }),
    "this browser's push service does not answer",
  );
  const reply = await connection.ask({ type: "put_push", endpoint });
  if (reply?.type === "rejected") throw new Error(reply.why);
  return reply ? "on" : "unknown";
}

async function renew(connection?: Connection): Promise<Push> {
  if (!("PushManager" in window && "Notification" in window && "serviceWorker" in navigator)) return "unsupported";
  if (Notification.permission !== "granted") return Notification.permission === "denied" ? "blocked" : "off";
  return connection ? subscribe(connection).catch((error: unknown) => ({ fault: messageOf(error) })) : "unknown";
}

let turn = Promise.resolve();

export function renewPush(connection?: Connection): Promise<void> {
  turn = turn.then(async () => update({ push: await renew(connection) }));
  return turn;
}

/** The person is looking, so the notice has done its work. */
export async function clearNotices(): Promise<void> {
  if (!("Notification" in window && "serviceWorker" in navigator)) return;
  const registration = await navigator.serviceWorker.getRegistration();
  for (const notice of (await registration?.getNotifications()) ?? []) notice.close();
}
