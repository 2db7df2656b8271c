// Keeps the app on the phone, and takes a new version at a moment when nothing is lost by it.

import { state, update } from "./state";

/** The digest of the sources. The build fills it in. */
declare const VERSION: string;

export const version = VERSION;

let registration: ServiceWorkerRegistration | undefined;

export function takeUpdate(): void {
  navigator.serviceWorker.addEventListener("controllerchange", () => location.reload());
  if (registration?.waiting) registration.waiting.postMessage("take over");
  else location.reload();
}

/** An app that is not closed for weeks would otherwise never look. */
export function lookForUpdate(): void {
  registration?.update().catch(() => undefined);
}

export async function keepApp(): Promise<void> {
  if (!("serviceWorker" in navigator)) return;
  const kept = await navigator.serviceWorker.register("worker.js", { updateViaCache: "none" });
  registration = kept;
  const check = (): void => update({ hasUpdate: state.hasUpdate || (kept.waiting !== null && kept.active !== null) });
  const follow = (): void => kept.installing?.addEventListener("statechange", check);
  kept.addEventListener("updatefound", follow);
  follow();
  check();
  lookForUpdate();
}
