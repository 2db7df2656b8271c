// The WebSocket to the relay: frames in both directions, heartbeats, and connecting again. See docs/protocol.md.

import { framed, joined, NO_BYTES, unframed, type Bytes } from "./bytes";

export const PROTOCOL = 2;
const MOST_FRAME_BYTES = 64 << 20;
const PIECE_BYTES = 256 << 10;
const HEARTBEAT_MS = 15_000;
const SILENCE_MS = 45_000;
/** For the first word of the relay, and for its reply to something small. */
const PATIENCE_MS = 10_000;
const LONGEST_PAUSE_MS = 10_000;

export type Reply =
  | { type: "stored"; tag: number }
  | { type: "rejected"; tag: number; why: string }
  | { type: "push"; tag: number; key: string; endpoint: string | null };

export type Frame =
  | { type: "challenge"; protocols: number[]; nonce: string }
  | { type: "welcome" }
  | { type: "refused"; code: string }
  | { type: "mail" | "history"; seq: number; age_ms: number }
  | { type: "stopped"; stop: string };

export interface Listener {
  frame: (frame: Frame, body: Bytes, connection: Connection) => void;
  /** How much has come of a large frame; 0 once it is whole. */
  receiving: (bytes: number) => void;
  down: () => void;
}

/** One socket. Nothing that is sent on it after its end reaches the next. */
export class Connection {
  private readonly socket: WebSocket;
  private readonly awaited = new Map<number, (reply?: Reply) => void>();
  private readonly heartbeat = setInterval(() => this.send({ type: "beat" }), HEARTBEAT_MS);
  private silence = setTimeout(() => this.close(), PATIENCE_MS);
  private pieces: Bytes[] = [];
  private bytes = 0;
  private tags = 0;
  isOver = false;

  constructor(
    address: string,
    private readonly listener: Listener,
  ) {
    this.socket = new WebSocket(`${address}/v1/socket`);
    this.socket.binaryType = "arraybuffer";
    this.socket.onclose = () => this.close();
    this.socket.onmessage = ({ data }: MessageEvent<ArrayBuffer>) => {
      try {
        this.take(new Uint8Array(data));
      } catch {
        this.close();
      }
    };
  }

  private expectWithin(milliseconds: number): void {
    clearTimeout(this.silence);
    this.silence = setTimeout(() => this.close(), milliseconds);
  }

  private take(message: Bytes): void {
    this.expectWithin(SILENCE_MS);
    this.pieces.push(message.subarray(1));
    this.bytes += message.length - 1;
    if (this.bytes > MOST_FRAME_BYTES) throw new Error("the frame is too large");
    if (message[0] === 1) {
      this.listener.receiving(this.bytes);
      return;
    }
    if (this.pieces.length > 1) this.listener.receiving(0);
    const [head, body] = unframed(joined(this.pieces)) as [Frame | Reply, Bytes];
    [this.pieces, this.bytes] = [[], 0];
    if ("tag" in head) this.awaited.get(head.tag)?.(head);
    else this.listener.frame(head, body, this);
  }

  send(head: object, body: Bytes = NO_BYTES): void {
    if (this.socket.readyState !== WebSocket.OPEN) return;
    const frame = framed(head, body);
    for (let at = 0; at < frame.length; at += PIECE_BYTES) {
      const more = Uint8Array.of(at + PIECE_BYTES < frame.length ? 1 : 0);
      this.socket.send(joined([more, frame.subarray(at, at + PIECE_BYTES)]));
    }
  }

  /** A phone's connection often ends without a word. This ends one that stays silent for long after something urgent. */
  hurry(): void {
    if (this.pieces.length === 0 && !this.isOver) this.expectWithin(PATIENCE_MS);
  }

  /** There is no reply if the connection ends first. */
  async ask(head: object, body?: Bytes): Promise<Reply | undefined> {
    if (this.isOver) return undefined;
    const tag = ++this.tags;
    this.send({ ...head, tag }, body);
    const reply = await new Promise<Reply | undefined>((resolve) => this.awaited.set(tag, resolve));
    this.awaited.delete(tag);
    return reply;
  }

  close(): void {
    if (this.isOver) return;
    this.isOver = true;
    clearInterval(this.heartbeat);
    clearTimeout(this.silence);
    this.socket.onmessage = null;
    this.socket.close();
    for (const resolve of this.awaited.values()) resolve();
    this.listener.down();
  }
}

export class Link {
  private connection?: Connection;
  private retry?: number;
  private failures = 0;
  private isEnded = false;

  constructor(
    private readonly address: string,
    private readonly listener: Listener,
  ) {}

  get isDown(): boolean {
    return !this.isEnded && this.connection?.isOver !== false;
  }

  /** Connects now, in place of any connection that there is, and again whenever that ends. */
  open(): void {
    this.end();
    this.isEnded = false;
    const opened = performance.now();
    const down = (): void => {
      if (this.isEnded) return;
      this.failures = performance.now() - opened > SILENCE_MS ? 0 : this.failures + 1;
      this.retry = setTimeout(() => this.open(), Math.min(LONGEST_PAUSE_MS, 250 * 2 ** this.failures));
      this.listener.down();
    };
    try {
      this.connection = new Connection(this.address, { ...this.listener, down });
    } catch {
      down();
    }
  }

  end(): void {
    this.isEnded = true;
    clearTimeout(this.retry);
    this.connection?.close();
  }
}
