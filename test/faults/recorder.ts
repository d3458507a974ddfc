import { type Attempt, type Freeze, type History, now, type Subscriber, sightingOf } from "./history.ts";

/** Puts what one process reports, and the signals that it is sent, in the history. */
export class Recorder {
  /** Its lasting subscriptions. */
  readonly present: string[] = [];
  readonly #life: string;
  readonly #history: History;
  readonly #subscribers = new Map<string, Subscriber>();
  readonly #underWay = new Map<number, Attempt>();
  readonly #freezes: Freeze[] = [];
  #killedAt: number | undefined;

  constructor(life: string, history: History) {
    this.#life = life;
    this.#history = history;
  }

  take({ id, opened, passing, at, change, status, attempt, endedBy, wokeAt }): void {
    if (opened) this.#open(id, opened, passing);
    const subscriber = this.#subscribers.get(id);
    if (change && subscriber) {
      const given = sightingOf(at, subscriber.topic, change);
      subscriber.told.push(given);
      if (attempt) {
        const begun = { given };
        subscriber.attempts?.push(begun);
        this.#underWay.set(attempt, begun);
      }
    }
    if (status) subscriber?.told.push({ at, ...status });
    if (endedBy) this.#end(attempt, at, endedBy);
    // A waking says nothing of a freeze that ended after it began.
    if (wokeAt) for (const freeze of this.#freezes) if (freeze.thawedAt <= wokeAt) freeze.awakeAt ??= at;
  }

  /** Call it before the signal is sent. */
  signalling(signal: NodeJS.Signals): void {
    if (signal === "SIGSTOP") this.#freezes.push({ from: now() });
    if (signal === "SIGCONT") for (const freeze of this.#freezes) freeze.thawedAt ??= now();
    if (signal === "SIGKILL") this.#killedAt ??= now();
  }

  /** Call it once the process has ended, and its last report has been taken. */
  ended(): void {
    for (const attempt of this.#underWay.keys()) this.#end(attempt, this.#killedAt ?? now(), "death");
  }

  #open(id: string, opened: Subscriber, isPassing: boolean): void {
    const ofMember = opened.group && { attempts: [], freezes: this.#freezes };
    const subscriber = { ...opened, ...ofMember, name: `${this.#life} ${id}`, told: [] };
    this.#subscribers.set(id, subscriber);
    this.#history.subscribers.push(subscriber);
    if (!isPassing) this.present.push(subscriber.name);
  }

  #end(number: number, at: number, by: NonNullable<Attempt["end"]>["by"]): void {
    const attempt = this.#underWay.get(number) as Attempt;
    attempt.end = { at: Math.max(at, attempt.given.at), by };
    this.#underWay.delete(number);
  }
}
