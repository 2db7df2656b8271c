// What the screens draw. Everything else changes it through `update`.

import { useLayoutEffect, useState } from "preact/hooks";

import type { Ended, Standing, Waiting } from "./core";

export type Stage =
  | { name: "starting" }
  | { name: "unpaired"; since?: "lost" | "revoked" | "declined" | "code" }
  | { name: "confirming"; isIntroduced: boolean }
  | { name: "paired" }
  | { name: "elsewhere" }
  | { name: "broken"; why: string };

/** An answer or a stop that the person has given. */
export interface Given {
  label: string;
  isSent: boolean;
  /** Why the relay would not take it. */
  fault?: string;
}

export type Push = "unknown" | "unsupported" | "off" | "blocked" | "on" | { fault: string };

export interface State {
  stage: Stage;
  link: "connecting" | "online" | "offline";
  /** Why the relay turned the phone away, if it said. */
  refusal?: string;
  receiving: number;
  standing?: Standing;
  hasPasskey: boolean;
  /** Oldest first. */
  waiting: Waiting[];
  /** Newest first. */
  ended: Ended[];
  /** By the request's key, or `STOP`. */
  given: Partial<Record<string, Given>>;
  /** The stops that the relay holds for phones. */
  stops: string[];
  push: Push;
  hasUpdate: boolean;
  /** One that is for the list would, above another request, seem to be about that. */
  notice?: { words: string; isFault?: boolean; isForTheList?: boolean };
}

export const STOP = "stop";

export let state: State = {
  stage: { name: "starting" },
  link: "connecting",
  receiving: 0,
  hasPasskey: false,
  waiting: [],
  ended: [],
  given: {},
  stops: [],
  push: "unknown",
  hasUpdate: false,
};

let redraw: ((state: State) => void) | undefined;

export function update(changes: Partial<State>): void {
  state = { ...state, ...changes };
  redraw?.(state);
}

/** For the root alone. */
export function useFollowedState(): void {
  const [, setDrawn] = useState(state);
  useLayoutEffect(() => {
    redraw = setDrawn;
    setDrawn(state);
  }, []);
}

export function isStopped(): boolean {
  const { standing, stops } = state;
  return standing !== undefined && (standing.is_stopped || stops.some((stop) => !standing.stops.includes(stop)));
}

export function unanswered(): Waiting[] {
  return state.waiting.filter(({ key }) => !state.given[key]);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** After a trap, the WebAssembly is of no more use. */
export function tellFault(error: unknown): void {
  if (error instanceof WebAssembly.RuntimeError) {
    update({
      stage: { name: "broken", why: "a request was more than this phone could read; answer it on a computer" },
    });
  } else {
    update({ notice: { words: messageOf(error), isFault: true } });
  }
}
