import assert from "node:assert/strict";
import { pollUntil } from "../../internal/local-servers/server-process.ts";
import { stamp, startProbe } from "./child.ts";
import { checkHolding, type Holding } from "./holding.ts";
import { type EventItem, groupBy, type Input, workspaceOf } from "./input.ts";
import type { Interest, Subscriber, Way } from "./probes/subscribers.ts";
import type { BridgeTrial } from "./trial.ts";

export const SYNC_LIMIT_SECONDS = 150;

/** What one subscriber asks for, and the events that it must then hold. */
export interface Member extends Interest {
  readonly events: readonly EventItem[];
}

type State = Omit<Subscriber, "holding">;

export function oneForEachWorkspace({ events }: Input): Member[] {
  const groups = groupBy(events, ({ namespace, contract }) => workspaceOf(namespace, contract.source));
  return Array.from(groups, ([workspace, events]) => ({ workspace, events }));
}

export function oneForEachContract({ events }: Input): Member[] {
  const groups = groupBy(events, ({ contract }) => contract);
  return Array.from(groups, ([{ source, namespace, name }, events]) => ({
    workspace: workspaceOf(namespace, source),
    contract: name,
    events,
  }));
}

/** Subscribers in a process of their own. */
export class Crowd {
  readonly #probe = startProbe("subscribers");
  readonly #members: readonly Member[];
  #gaveUp = false;

  private constructor(members: readonly Member[]) {
    this.#members = members;
  }

  /** Runs `work`, checks what each subscriber then holds, and ends the process. */
  static async of<Result>(members: readonly Member[], work: (crowd: Crowd) => Promise<Result>): Promise<Result> {
    const crowd = new Crowd(members);
    try {
      const result = await work(crowd);
      await crowd.#check();
      return result;
    } finally {
      await crowd.#probe.stop();
    }
  }

  /** Connects all at once, and gives the seconds until all are synced; null if that takes longer than the limit. */
  async subscribe(way: Way, servers: string, perConnection: number): Promise<number | null> {
    const connections = groupBy(this.#interests, (_, index) => Math.floor(index / perConnection));
    const seconds = await this.#probe.call<number | null>(
      "subscribe",
      way,
      servers,
      [...connections.values()],
      SYNC_LIMIT_SECONDS,
    );
    this.#gaveUp = seconds === null;
    return seconds;
  }

  /** Like `subscribe` through the watch, which must finish. */
  async watch(servers: string, perConnection: number): Promise<number> {
    const seconds = await this.subscribe("watch", servers, perConnection);
    assert(seconds !== null, `the subscribers were not synced after ${SYNC_LIMIT_SECONDS} s`);
    return seconds;
  }

  /** Subscribes on one connection while there is no leader. Gives the seconds from `start` until all are synced. */
  async waitFor(servers: string, start: () => void): Promise<number> {
    await this.#probe.call("subscribeEarly", servers, this.#interests);
    const startedAt = stamp();
    await this.after(start, "to be synced", ({ isSynced }) => isSynced);
    return this.secondsSince(startedAt);
  }

  /** From a `stamp` until the last time that a subscriber got a change or became synced. */
  async secondsSince(startedAt: number): Promise<number> {
    return (Math.max(...(await this.states()).map(({ updatedAt }) => updatedAt)) - startedAt) / 1_000;
  }

  states(): Promise<State[]> {
    return this.#probe.call("states");
  }

  /** Runs `cause`, and waits until every subscriber's state has moved on as `isDone` says. */
  async after(cause: () => unknown, awaited: string, isDone: (state: State, before: State) => boolean): Promise<void> {
    const before = await this.states();
    await cause();
    await pollUntil(`every subscriber ${awaited}`, async () =>
      (await this.states()).every((state, index) => isDone(state, before[index] as State)),
    );
  }

  /** Changes one event of each subscriber, which shows that all of them still follow. */
  changeOneEach(input: Input, trial: BridgeTrial): Promise<void> {
    const step = input.changeEvents(this.#members.flatMap(({ events }) => events.slice(0, 1)));
    return this.after(
      () => trial.play(step),
      "to get its change",
      (state, before) => state.isSynced && state.changes > before.changes,
    );
  }

  get #interests(): Interest[] {
    return this.#members.map(({ workspace, contract }) => ({ workspace, contract }));
  }

  async #check(): Promise<void> {
    const states = await this.states();
    const holdings = await this.#probe.call<Holding[]>("holdings");
    for (const [index, { events }] of this.#members.entries()) {
      if (!this.#gaveUp || states[index]?.isSynced) checkHolding(holdings[index] ?? {}, events);
    }
  }
}
