// What waits and what has ended. A letter counts only once crates/phone has checked its signature.

import type { Bytes } from "./bytes";
import type { Core, Ended, News, Waiting } from "./core";
import type { Keys } from "./keys";
import type { Outbox } from "./outbox";
import { state, STOP, update } from "./state";
import { entries, type Letter, type Store } from "./store";

/** As long as a request can wait, so that one which the relay sends again is known to be over. */
const KEPT_MS = 7 * 24 * 3600 * 1000;
const MOST_ENDED = 500;

export class Mailbox {
  constructor(
    private readonly core: Core,
    private readonly keys: Keys,
    private readonly store: Store,
    private readonly outbox: Outbox,
    private readonly keepPairing: (pairing: string) => Promise<void>,
  ) {}

  async restore(): Promise<void> {
    const [letters, ended] = await Promise.all([entries(this.store, "letters"), this.store.getAll("ended")]);
    const waiting: Waiting[] = [];
    for (const [key, letter] of letters.sort(([, one], [, other]) => one.came - other.came)) {
      const news = await this.read(letter);
      if (news?.kind === "request") waiting.push(news);
      else await this.store.delete("letters", key);
    }
    update({ waiting, ended: ended.sort((one, other) => other.at - one.at) });
    for (const key of Object.keys(state.given)) {
      if (key !== STOP && !waiting.some((one) => one.key === key)) await this.outbox.forget(key);
    }
    await this.closeOverdue();
  }

  private async read({ sealed, came, age_ms }: Letter): Promise<News | null> {
    const signed = await this.keys.unseal(sealed);
    return signed ? this.core.withBodies("read", { age_ms }, signed, came)[0] : null;
  }

  /** If it fails, the letter is on show but not stored. */
  async take(sealed: Bytes, age_ms: number, came: number): Promise<void> {
    const news = await this.read({ sealed, came, age_ms });
    if (news?.kind === "briefed") {
      update({ standing: this.core.call("standing", null) });
      await this.keepPairing(news.pairing);
      for (const key of news.void) await this.remove(key);
    } else if (news?.kind === "request") {
      await this.admit(news, { sealed, came, age_ms });
    } else if (news) {
      await this.close(news);
    }
  }

  private async admit(request: Waiting, letter: Letter): Promise<void> {
    const { key } = request;
    if (state.ended.some((ended) => ended.key === key)) {
      this.core.call("drop", { key });
    } else if (state.waiting.some((waiting) => waiting.key === key)) {
      // Its gate asks again, so any answer may have been lost.
      this.outbox.sendAgain(key);
      if (!(await this.store.getKey("letters", key))) await this.store.put("letters", letter, key);
    } else {
      update({ waiting: [...state.waiting, request] });
      await this.store.put("letters", letter, key);
      await this.closeOverdue();
    }
  }

  private async close(ended: Ended): Promise<void> {
    const given = state.given[ended.key];
    const isDecided = ended.outcome === "allowed" || ended.outcome === "denied";
    if (given && !ended.is_by_this_phone) {
      const late = isDecided ? "came second" : given.isSent ? "was not seen to reach the agent" : "was never sent";
      ended = { ...ended, words: `${ended.words}. Your “${given.label}” ${late}.` };
      update({ notice: { words: `${ended.words} (${ended.summary})`, isFault: true } });
    } else if (given) {
      update({ notice: { words: ended.words, isForTheList: true } });
    }
    const all = [ended, ...state.ended.filter(({ key }) => key !== ended.key)].sort((one, other) => other.at - one.at);
    const isKept = (one: Ended, place: number): boolean => place < MOST_ENDED && Date.now() < one.at + KEPT_MS;
    update({ ended: all.filter(isKept) });
    await Promise.all([this.store.put("ended", ended, ended.key), this.remove(ended.key)]);
    for (const old of all.filter((one, place) => !isKept(one, place))) await this.store.delete("ended", old.key);
  }

  private async remove(key: string): Promise<void> {
    update({ waiting: state.waiting.filter((waiting) => waiting.key !== key) });
    this.core.call("drop", { key });
    await Promise.all([this.store.delete("letters", key), this.outbox.forget(key)]);
  }

  async closeOverdue(): Promise<void> {
    for (const { key } of state.waiting.filter(({ deadline }) => deadline <= Date.now())) {
      const missed = this.core.call("drop", { key });
      await (missed ? this.close(missed) : this.remove(key));
    }
  }
}
