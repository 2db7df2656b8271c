// Which screen is on show. The list is one step back from every other, so a phone's own Back leads there.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";

import { state, unanswered, update } from "./state";

export type Place = { page: "home" } | { page: "settings" } | { page: "one"; key: string };

const HOME: Place = { page: "home" };
/** For so long after the app is opened, it goes straight to what waits. */
const JUST_OPENED_MS = 5000;

let show: ((place: Place) => void) | undefined;
let openedAt: number | undefined = performance.now();

history.replaceState(null, "");

/** If the address has a pairing code, it is taken out, so that no bookmark keeps it. */
export function takeLinkedCode(take: (code: string) => void): void {
  const code = location.hash.slice(1);
  if (code === "") return;
  history.replaceState(null, "", location.pathname);
  take(code);
}

export function go(place: Place): void {
  openedAt = undefined;
  if (state.notice?.isForTheList) update({ notice: undefined });
  if (history.state === null) history.pushState(place, "");
  else history.replaceState(place, "");
  show?.(place);
}

export function goHome(): void {
  if (history.state !== null) history.back();
  show?.(HOME);
}

addEventListener("popstate", () => show?.((history.state as Place | null) ?? HOME));
document.addEventListener("visibilitychange", () => (openedAt = performance.now()));
for (const touch of ["pointerdown", "keydown", "click"]) addEventListener(touch, () => (openedAt = undefined), true);

export function usePlace(): Place {
  const [place, setPlace] = useState(HOME);
  const [first] = unanswered();
  useLayoutEffect(() => {
    show = setPlace;
    const isJustOpened = openedAt !== undefined && performance.now() < openedAt + JUST_OPENED_MS && !document.hidden;
    if (first && isJustOpened && place.page === "home") go({ page: "one", key: first.key });
  });
  useEffect(() => {
    takeLinkedCode(() => update({ notice: { words: "This phone is already paired. Unpair it first, in Settings." } }));
    return () => (show = undefined);
  }, []);
  return place;
}
