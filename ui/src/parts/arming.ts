import { useEffect, useLayoutEffect, useState } from "preact/hooks";

/** False for `delay` after `content` changes, the page comes to the front, or one of the `also` events happens. */
export function useArmed(delay: number, content: string, also: string[] = []): boolean {
  const [arrivals, setArrivals] = useState(0);
  const [armedFor, setArmedFor] = useState<string>();
  const now = `${arrivals} ${content}`;
  useLayoutEffect(() => {
    const arrive = (): void => setArrivals((before) => before + 1);
    const events = ["focus", "visibilitychange", ...also];
    for (const name of events) addEventListener(name, arrive);
    return () => events.forEach((name) => removeEventListener(name, arrive));
  }, []);
  useEffect(() => {
    setArmedFor(undefined);
    const timer = setTimeout(setArmedFor, delay, now);
    return () => clearTimeout(timer);
  }, [now]);
  return armedFor === now;
}
