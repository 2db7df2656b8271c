// The page's only way out: calls to the tray app, and hooks that keep their results current.

import { invoke } from "@tauri-apps/api/core";
import { createContext } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";

import type { Calls, Fault, Status } from "./generated";

const RETRY_MS = 2000;

export function call<Name extends keyof Calls>(name: Name, given: Calls[Name][0]): Promise<Calls[Name][1]> {
  return invoke("call", { call: { name, with: given } });
}

export function closeWindow(): void {
  void invoke("close");
}

export function asFault(error: unknown): Fault {
  const isFault = typeof error === "object" && error !== null && "code" in error && "message" in error;
  return isFault ? (error as Fault) : { code: "failed", message: String(error) };
}

export interface Loaded<T> {
  value?: T;
  fault?: Fault;
  retry: () => void;
}

/** Loads again whenever `inputs` change. The last value stays on show meanwhile, and only one load runs at a time. */
export function useLoad<T>(load: () => Promise<T>, inputs: unknown[]): Loaded<T> {
  const [state, setState] = useState<{ value?: T; fault?: Fault }>({});
  const [attempt, setAttempt] = useState(0);
  const work = useRef<{ isRunning: boolean; next?: () => Promise<T> }>({ isRunning: false }).current;
  // A plain effect would wait for the next frame first.
  useLayoutEffect(() => {
    const drain = async (): Promise<void> => {
      work.isRunning = true;
      while (work.next) {
        const next = work.next;
        work.next = undefined;
        try {
          setState({ value: await next() });
        } catch (error) {
          setState({ fault: asFault(error) });
        }
      }
      work.isRunning = false;
    };
    work.next = load;
    if (!work.isRunning) void drain();
  }, [...inputs, attempt]);
  return { ...state, retry: () => setAttempt(attempt + 1) };
}

/** Follows the app's state. Each call returns only when something has changed. */
export function useFollowedStatus(): { status?: Status; fault?: Fault } {
  const [state, setState] = useState<{ status?: Status; fault?: Fault }>({});
  useLayoutEffect(() => {
    const follow = (seen: string | null): void => {
      call("status", { seen }).then(
        (status) => {
          setState({ status });
          follow(status.revision);
        },
        (error: unknown) => {
          setState({ fault: asFault(error) });
          setTimeout(follow, RETRY_MS, null);
        },
      );
    };
    follow(null);
  }, []);
  return state;
}

export type PageName = "inbox" | "conversations" | "history" | "rules" | "access" | "start" | "settings";

export interface Place {
  page: PageName;
  /** In history, the rule whose calls are wanted. */
  rule?: { id: string; words: string };
  /** In the inbox, the request that is wanted. */
  request?: string;
}

export interface Notice {
  message: string;
  isFault?: boolean;
  can_undo?: boolean;
}

export interface App {
  status: Status;
  place: Place;
  go: (page: PageName, rule?: Place["rule"], request?: string) => void;
  tell: (notice: Notice) => void;
}

export const AppContext = createContext<App | undefined>(undefined);

export function useApp(): App {
  const app = useContext(AppContext);
  if (!app) throw new Error("a page was drawn outside the app");
  return app;
}

/** Runs what a control does, one thing at a time, and tells the person how it ended. */
export function useAction(): [(work: () => Promise<Notice | null | undefined>) => void, boolean] {
  const { tell } = useApp();
  const [isBusy, setBusy] = useState(false);
  const run = (work: () => Promise<Notice | null | undefined>): void => {
    if (isBusy) return;
    setBusy(true);
    work()
      .then((notice) => notice && tell(notice))
      .catch((error: unknown) => tell({ message: asFault(error).message, isFault: true }))
      .finally(() => setBusy(false));
  };
  return [run, isBusy];
}
