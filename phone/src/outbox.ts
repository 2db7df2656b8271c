// Answers and stops on their way. One is shown as sent only once the relay has said that it has it.

import type { Connection } from "./relay";
import { state, STOP, tellFault, update, type Given } from "./state";
import { entries, type Outgoing, type Store } from "./store";

const RETRY_MS = 5000;

export class Outbox {
  private all = new Map<string, Outgoing>();
  private connection?: Connection;

  constructor(private readonly store: Store) {}

  async restore(): Promise<void> {
    this.all = new Map(await entries(this.store, "outgoing"));
    update({ given: Object.fromEntries(this.all) });
  }

  get isEmpty(): boolean {
    return [...this.all.values()].every(({ isSent }) => isSent);
  }

  private show(key: string, given?: Given): void {
    const others = Object.entries(state.given).filter(([other]) => other !== key);
    update({ given: Object.fromEntries(given ? [...others, [key, given]] : others) });
  }

  /** It is sent even if it cannot be stored: a full phone must still be able to say no. */
  async add(key: string, outgoing: Outgoing): Promise<void> {
    this.all.set(key, outgoing);
    await this.store.put("outgoing", outgoing, key).catch(() => undefined);
    if (this.all.has(key)) this.show(key, outgoing);
    this.sendAgain(key);
  }

  cameUp(connection: Connection): void {
    this.connection = connection;
    for (const [key, { isSent }] of this.all) if (!isSent) this.sendAgain(key);
  }

  sendAgain(key: string): void {
    this.send(key).catch(tellFault);
  }

  private async send(key: string): Promise<void> {
    const [outgoing, connection] = [this.all.get(key), this.connection];
    if (!outgoing || !connection) return;
    connection.hurry();
    const reply = await connection.ask(outgoing.head, outgoing.body);
    if (this.all.get(key) !== outgoing) return;
    if (reply?.type === "rejected") {
      this.show(key, { ...outgoing, fault: reply.why });
      setTimeout(() => this.sendAgain(key), RETRY_MS);
    } else if (reply?.type === "stored" && key === STOP) {
      // From now on the relay tells of it, on each connection.
      update({ stops: [...state.stops, (outgoing.head as { stop: string }).stop] });
      await this.forget(key);
    } else if (reply?.type === "stored") {
      const sent = { ...outgoing, isSent: true };
      this.all.set(key, sent);
      this.show(key, sent);
      await this.store.put("outgoing", sent, key);
    }
  }

  async forget(key: string): Promise<void> {
    if (!this.all.delete(key)) return;
    this.show(key);
    await this.store.delete("outgoing", key);
  }
}
