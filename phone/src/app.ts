// Starting: one window at a time, the store, and a session if the phone has keys.

import { Core } from "./core";
import { Keys, makeKeys } from "./keys";
import type { Passkey } from "./passkey";
import { clearNotices } from "./push";
import { Session } from "./session";
import { messageOf, update, type Stage } from "./state";
import { canKeep, MAIL, openStore, STORE_NAME, wasPaired, type Store } from "./store";
import { keepApp, lookForUpdate } from "./updates";

export const core = new Core();

let store: Store | undefined;
let current: Session | undefined;

export function session(): Session {
  if (!current) throw new Error("this phone is not paired");
  return current;
}

function halt(stage: Stage): void {
  current?.end();
  store?.close();
  update({ stage });
}

/** Each window would collect mail that the other then lacks. The newest takes over. */
function beTheOnlyWindow(): Promise<void> {
  return new Promise((resolve) => {
    const hold = (): Promise<never> => new Promise(() => resolve());
    navigator.locks.request(STORE_NAME, { steal: true }, hold).catch(() => halt({ name: "elsewhere" }));
  });
}

function lookAgain(): void {
  if (document.hidden) return current?.restIfHidden();
  current?.wake();
  lookForUpdate();
  clearNotices().catch(() => undefined);
}

async function begin(): Promise<void> {
  // A static host cannot be told to forbid it.
  if (window.top !== window) throw new Error("it does not run inside another page");
  if (!isSecureContext) throw new Error("it must be served over https");
  await beTheOnlyWindow();
  store = await openStore(() => {
    store?.close();
    location.reload();
  });
  const device = await store.get("device", "this").catch(() => undefined);
  const keys = device && (await Keys.from(device.keys).catch(() => undefined));
  if (device && keys) current = new Session(core, keys, store, device);
  await core.ready;
  if (!current) update({ stage: { name: "unpaired", since: wasPaired() ? "lost" : undefined } });

  document.addEventListener("visibilitychange", lookAgain);
  addEventListener("online", () => current?.wake());
  addEventListener("offline", () => current?.wake());
  // Without it the app still answers, and Settings says why it does not ring.
  await keepApp().then(clearNotices).catch(console.warn);
}

export function start(): void {
  begin().catch((error: unknown) => halt({ name: "broken", why: messageOf(error) }));
}

export async function pair(code: string, name: string, passkey?: Passkey): Promise<void> {
  // Otherwise the browser may clear the keys when space is short.
  if ("storage" in navigator) navigator.storage.persist().catch(() => undefined);
  const kept = store;
  if (!kept) throw new Error("the app has not started");
  const { relay } = core.call("code", { text: code });
  const keys = await makeKeys((value) => canKeep(kept, value), passkey);
  const { pairing, pass } = core.call("pair", { code, own: keys.own, allows: keys.allows });
  const device = { keys, relay, pairing, joining: { code, pass, name, step: "new" as const } };
  await Promise.all(MAIL.map((shelf) => kept.clear(shelf)));
  await kept.put("device", device, "this");
  current = new Session(core, await Keys.from(keys), kept, device);
}
