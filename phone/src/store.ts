// What the phone keeps. A browser may clear all of it at any time, and the phone then pairs again.

import { openDB, type DBSchema, type IDBPDatabase } from "idb";

import type { Bytes } from "./bytes";
import type { Ended } from "./core";
import type { StoredKeys } from "./keys";

export interface Device {
  keys: StoredKeys;
  relay: string;
  /** As crates/phone wrote it. */
  pairing: string;
  /** Until the relay has first welcomed it as a phone. */
  joining?: { code: string; pass: unknown; name: string; step: "new" | "introduced" | "answered" };
}

/** A waiting request, as it was sealed. */
export interface Letter {
  sealed: Bytes;
  came: number;
  age_ms: number;
}

/** An answer or a stop. It is stored before it is sent, and sent until the relay has it. */
export interface Outgoing {
  head: object;
  body: Bytes;
  /** What the person chose. */
  label: string;
  isSent: boolean;
}

interface Schema extends DBSchema {
  device: { key: "this"; value: Device };
  letters: { key: string; value: Letter };
  outgoing: { key: string; value: Outgoing };
  ended: { key: string; value: Ended };
  trial: { key: "trial"; value: unknown };
}

export type Store = IDBPDatabase<Schema>;

export const MAIL = ["letters", "outgoing", "ended"] as const;

/** Several copies of the app may share an origin, each in its own folder. */
export const STORE_NAME = `countersign ${new URL(".", location.href).pathname}`;

export function openStore(lost: () => void): Promise<Store> {
  return openDB<Schema>(STORE_NAME, 1, {
    upgrade(store) {
      for (const name of ["device", ...MAIL, "trial"] as const) store.createObjectStore(name);
    },
    blocking: lost,
    terminated: lost,
  });
}

export async function entries<Name extends (typeof MAIL)[number]>(
  store: Store,
  name: Name,
): Promise<[string, Schema[Name]["value"]][]> {
  const shelf = store.transaction(name).store;
  const [keys, values] = await Promise.all([shelf.getAllKeys(), shelf.getAll()]);
  return values.map((value, at) => [String(keys[at]), value]);
}

export async function canKeep(store: Store, value: unknown): Promise<boolean> {
  try {
    await store.put("trial", { value }, "trial");
    return Boolean(await store.get("trial", "trial"));
  } catch {
    return false;
  } finally {
    await store.clear("trial");
  }
}

/** Kept apart from the rest, so that a lost key can be told from a first start. */
export function notePaired(isPaired: boolean): void {
  localStorage.setItem(STORE_NAME, String(isPaired));
}

/** Leave to notify is given only after pairing, and outlives the loss of all storage. */
export function wasPaired(): boolean {
  const noted = localStorage.getItem(STORE_NAME);
  return noted === null ? "Notification" in window && Notification.permission === "granted" : noted === "true";
}
