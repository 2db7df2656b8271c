// Calls to crates/phone, which checks letters, lays out requests and writes answers.

import type { ShownCall, ShownRow } from "../../ui/src/generated";
import { fromText, NO_BYTES, random, unframed, type Bytes } from "./bytes";

export interface PublicKeys {
  id: string;
  seal: string;
}

export type Choice = "deny" | "once" | "session" | "always";

/** What a list shows of a request. Its key is its sandbox and its id. */
export interface Listed {
  key: string;
  summary: string;
  asker: string;
}

export interface Waiting extends Listed {
  deadline: number;
}

/** A request that is over, or the end of a conversation's turn. */
export interface Ended extends Listed {
  at: number;
  outcome: "allowed" | "denied" | "unanswered" | "unreachable" | "cancelled" | "failed" | "finished" | "broke";
  /** How it ended, and who decided. */
  words: string;
  is_by_this_phone: boolean;
  call: ShownCall;
}

export type News =
  { kind: "briefed"; pairing: string; void: string[] } | ({ kind: "request" } & Waiting) | ({ kind: "ended" } & Ended);

export interface Standing {
  person: string;
  relay: string;
  short_key: string;
  name: string | null;
  computers: string[];
  is_stopped: boolean;
  /** The latest stops that a computer knows of. */
  stops: string[];
  /** Invites on other relays, which this phone neither hears nor stops. */
  unreached: string[];
}

export interface Detail {
  call: ShownCall;
  answers: { choice: Choice; label: string }[];
  reason_prompt: string;
  /** It is a question, a plan or the end of a turn. */
  wants_words: boolean;
  choosers: { title: string; is_multiple: boolean; options: string[] }[];
  arming_ms: number;
  deny_ms: number;
}

export interface Memory {
  breadth?: string;
  life?: string;
}

export interface Menu {
  options: { value: string; label: string }[];
  chosen: string;
}

export interface Answer {
  choice: Choice;
  reason: string;
  /** For each chooser, the options that are ticked. */
  picks: number[][];
  memory: Memory;
}

/** A letter wants a signature, or is sealed and in the body. */
export type Progress = { signer: string; message: string } | { to: string };

interface Calls {
  code: [{ text: string }, { relay: string }];
  pair: [{ code: string; own: PublicKeys; allows: string }, { pairing: string; pass: unknown }];
  restore: [{ pairing: string }, null];
  standing: [null, Standing];
  /** These two give the text to sign. */
  hello: [{ nonce: string }, string];
  stop: [{ nonce: string }, string];
  read: [{ age_ms: number }, News | null];
  detail: [{ key: string }, Detail];
  page: [{ key: string; page: number }, { rows: ShownRow[]; pages: number }];
  remembers: [{ key: string; memory: Memory }, { words: string; small_print: string; breadths: Menu; lives: Menu }];
  /** Forgets a request, and returns it as missed. */
  drop: [{ key: string }, Ended | null];
  introduce: [{ code: string; name: string }, Progress];
  answer: [{ key: string; midnight: number } & Answer, Progress];
  sign: [{ signature: string }, Progress];
}

interface Exports {
  memory: WebAssembly.Memory;
  reserve: (length: number) => number;
  call: () => number;
  buffer: () => number;
}

export class Core {
  private exports?: Exports;
  /** No call can be made before this. */
  readonly ready = this.load();

  /** Some static hosts do not know WebAssembly's media type, which streaming it would need. */
  private async load(): Promise<void> {
    const response = await fetch("core.wasm");
    if (!response.ok) throw new Error(`the app's host did not send core.wasm (status ${response.status})`);
    const { instance } = await WebAssembly.instantiate(await response.arrayBuffer());
    this.exports = instance.exports as unknown as Exports;
  }

  call<Name extends keyof Calls>(name: Name, given: Calls[Name][0]): Calls[Name][1] {
    return this.withBodies(name, given)[0];
  }

  withBodies<Name extends keyof Calls>(
    name: Name,
    given: Calls[Name][0],
    body: Uint8Array = NO_BYTES,
    now = Date.now(),
  ): [Calls[Name][1], Bytes] {
    if (!this.exports) throw new Error("the app has not loaded");
    const { memory, reserve, call, buffer } = this.exports;
    const seed = [...random(32)];
    const head = fromText(`${JSON.stringify({ call: { [name]: given }, now, seed })}\n`);
    const start = reserve(head.length + body.length) >>> 0;
    new Uint8Array(memory.buffer).set(head, start);
    new Uint8Array(memory.buffer).set(body, start + head.length);
    const length = call();
    const [result, rest] = unframed(new Uint8Array(memory.buffer, buffer() >>> 0, length).slice());
    const { value, fault } = result as { value: Calls[Name][1]; fault?: string };
    if (fault !== undefined) throw new Error(fault);
    return [value, rest];
  }
}
