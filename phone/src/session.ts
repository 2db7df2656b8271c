// A phone that has keys: its talk with the relay, from pairing on, and what the person can do through it.

import { NO_BYTES, random, toHex, type Bytes } from "./bytes";
import type { Answer, Core, Progress } from "./core";
import type { Keys } from "./keys";
import { Mailbox } from "./mailbox";
import { Outbox } from "./outbox";
import { renewPush } from "./push";
import { Link, PROTOCOL, type Connection, type Frame } from "./relay";
import { state, STOP, tellFault, update, type Stage } from "./state";
import { MAIL, notePaired, type Device, type Store } from "./store";

type Unpaired = Extract<Stage, { name: "unpaired" }>;

const ACKS = { mail: "ack", history: "ack_history" };

export class Session {
  private readonly link: Link;
  private readonly outbox: Outbox;
  private readonly mailbox: Mailbox;
  private readonly clock = setInterval(() => this.tick(), 1000);
  /** Frames are dealt with one at a time, in order. */
  private turn: Promise<unknown> = Promise.resolve();
  private connection?: Connection;
  /** An acknowledgement covers all earlier mail, so none may follow a letter that was not stored. */
  private withUnstoredMail?: Connection;
  private isAnswering = false;
  private isResting = false;
  private isEnded = false;

  constructor(
    readonly core: Core,
    private readonly keys: Keys,
    private readonly store: Store,
    private device: Device,
  ) {
    this.outbox = new Outbox(store);
    this.mailbox = new Mailbox(core, keys, store, this.outbox, (pairing) => this.keep({ pairing }));
    this.link = new Link(device.relay, {
      frame: (frame, body, connection) => {
        const came = Date.now();
        this.inTurn(() => this.take(frame, body, came, connection));
      },
      receiving: (receiving) => update({ receiving }),
      down: () => {
        // A refusal comes just before the end, and while pairing it is the way on.
        this.inTurn(() => {
          if (this.link.isDown) update({ link: "offline", receiving: 0 });
        });
      },
    });
    this.link.open();
    this.inTurn(() => this.restore());
  }

  private inTurn(work: () => unknown): void {
    this.turn = this.turn.then(() => (this.isEnded ? undefined : work())).catch(tellFault);
  }

  private async restore(): Promise<void> {
    await this.core.ready;
    this.core.call("restore", { pairing: this.device.pairing });
    update({ standing: this.core.call("standing", null), hasPasskey: this.device.keys.passkey !== undefined });
    try {
      await this.outbox.restore();
      await this.mailbox.restore();
    } finally {
      this.showStage();
    }
  }

  private showStage(): void {
    const { joining } = this.device;
    if (!joining) update({ stage: { name: "paired" } });
    else update({ stage: { name: "confirming", isIntroduced: joining.step !== "new" } });
  }

  private async keep(changes: Partial<Device>): Promise<void> {
    this.device = { ...this.device, ...changes };
    await this.store.put("device", this.device, "this");
  }

  private tick(): void {
    if (state.waiting.some(({ deadline }) => deadline <= Date.now())) this.inTurn(() => this.mailbox.closeOverdue());
    this.restIfHidden();
  }

  /** Mail that a hidden app had collected would not ring. */
  restIfHidden(): void {
    if (!document.hidden || this.isResting || this.device.joining || this.isAnswering || !this.outbox.isEmpty) return;
    this.isResting = true;
    this.link.end();
    update({ link: "connecting" });
  }

  /** The connection that a phone had before it slept, or changed networks, is seldom still there. */
  wake(): void {
    if (this.isEnded || document.hidden) return;
    this.isResting = false;
    update({ link: "connecting", receiving: 0 });
    this.link.open();
  }

  private async take(frame: Frame, body: Bytes, came: number, connection: Connection): Promise<void> {
    switch (frame.type) {
      case "challenge":
        return this.sayHello(frame.nonce, connection);
      case "welcome":
        return this.begin(connection);
      case "refused":
        return this.heed(frame.code);
      case "stopped": {
        update({ stops: [...state.stops, frame.stop] });
        return;
      }
      case "mail":
      case "history":
        if (this.device.joining) return;
        try {
          await this.mailbox.take(body, frame.age_ms, came);
        } catch (error) {
          // One that cannot be read would otherwise stand in the way of all that follow.
          if (!(error instanceof WebAssembly.RuntimeError)) this.withUnstoredMail = connection;
          else this.isEnded = true;
          throw error;
        } finally {
          if (this.withUnstoredMail !== connection) connection.send({ type: ACKS[frame.type], seq: frame.seq });
        }
    }
  }

  private async sayHello(nonce: string, connection: Connection): Promise<void> {
    const { joining, keys } = this.device;
    const role = joining && joining.step !== "answered" ? { sandbox: { pass: joining.pass } } : "phone";
    const signature = await this.keys.sign(this.core.call("hello", { nonce }));
    const person = state.standing?.person;
    connection.send({ type: "hello", protocol: PROTOCOL, person, key: keys.own.id, signature, role });
  }

  private async begin(connection: Connection): Promise<void> {
    if (!connection.isOver) update({ link: "online", refusal: undefined, stops: [] });
    const { joining } = this.device;
    if (joining && joining.step !== "answered") {
      const { head, body } = await this.signed(this.core.call("introduce", joining));
      await this.keep({ joining: { ...joining, step: "introduced" } });
      const reply = await connection.ask(head, body);
      if (reply?.type === "rejected") update({ refusal: reply.why });
      if (reply?.type === "stored") this.showStage();
      return;
    }
    if (joining) {
      await this.keep({ joining: undefined });
      notePaired(true);
      this.showStage();
    }
    this.connection = connection;
    this.outbox.cameUp(connection);
    void renewPush(connection);
  }

  private async heed(code: string): Promise<void> {
    const { joining } = this.device;
    if (code === "revoked_invite" && joining?.step === "introduced") {
      // The person has answered, and only a hello as a phone tells how.
      await this.keep({ joining: { ...joining, step: "answered" } });
      this.link.open();
    } else if (joining && (code.endsWith("_invite") || code === "unknown_device")) {
      await this.unpair(code === "unknown_device" ? "declined" : "code");
    } else if (code === "unknown_device") {
      // The keys stay, and are tried again at the next start: a relay that has lost its data says the same.
      await this.leave("revoked");
    } else {
      const newer = "the relay and this app are of different versions; update the older one";
      update({ refusal: code === "protocol" ? newer : "the relay has a fault, or is at one of its limits" });
    }
  }

  private async signed(first: Progress): Promise<{ head: object; body: Bytes }> {
    let [progress, body] = [first, NO_BYTES];
    while ("signer" in progress) {
      const signature = await this.keys.sign(progress.message, progress.signer);
      [progress, body] = this.core.withBodies("sign", { signature });
    }
    return { head: { type: "send", to: progress.to }, body };
  }

  async answer(key: string, label: string, answer: Answer): Promise<void> {
    if (this.isAnswering || state.given[key]) throw new Error("an answer is already on its way");
    this.isAnswering = true;
    try {
      const midnight = new Date().setHours(24, 0, 0, 0);
      const letter = await this.signed(this.core.call("answer", { key, midnight, ...answer }));
      if (!state.waiting.some((waiting) => waiting.key === key)) throw new Error("that request has ended meanwhile");
      await this.outbox.add(key, { ...letter, label, isSent: false });
    } finally {
      this.isAnswering = false;
    }
  }

  async stopEverything(): Promise<void> {
    const stop = toHex(random(16));
    const head = { type: "stop", stop, signature: await this.keys.sign(this.core.call("stop", { nonce: stop })) };
    await this.outbox.add(STOP, { head, body: NO_BYTES, label: "Stop everything", isSent: false });
  }

  async renewPush(): Promise<void> {
    await renewPush(this.connection);
  }

  end(): void {
    this.isEnded = true;
    clearInterval(this.clock);
    this.link.end();
  }

  private async leave(since?: Unpaired["since"]): Promise<void> {
    this.end();
    await Promise.all(MAIL.map((name) => this.store.clear(name)));
    const nothing = { waiting: [], ended: [], given: {}, stops: [], notice: undefined, refusal: undefined };
    update({ stage: { name: "unpaired", since }, link: "connecting", push: "unknown", ...nothing });
  }

  async unpair(since?: Unpaired["since"]): Promise<void> {
    this.connection?.send({ type: "put_push", tag: 0, endpoint: null });
    notePaired(false);
    await this.store.clear("device");
    await this.leave(since);
  }
}
