// Many subscribers on the built client, which stay open until the process ends.
import { register } from "node:module";
import { setTimeout as delay } from "node:timers/promises";
import { connect } from "contractbus/client";
import { offer, stamp } from "../child.ts";
import { type Holding, hold } from "../holding.ts";

/** The events of a workspace, or of one of its contracts. */
export interface Interest {
  readonly workspace: string;
  readonly contract?: string;
}

export interface Subscriber {
  readonly holding: Holding;
  /** How many changes its observer was given. */
  changes: number;
  isSynced: boolean;
  /** How often it went from synced to stale. */
  outages: number;
  /** The `stamp` of its latest change or `synced`. */
  updatedAt: number;
}

register("./built.js", import.meta.url);
const { connectToStream } = await import("../../support/stream-client.ts");
const CLIENTS = { watch: connect, stream: connectToStream as typeof connect };
export type Way = keyof typeof CLIENTS;

const subscribers: Subscriber[] = [];

async function follow(bus: Awaited<ReturnType<typeof connect>>, interests: readonly Interest[]): Promise<void> {
  const own = interests.map((): Subscriber => ({ holding: {}, changes: 0, isSynced: false, outages: 0, updatedAt: 0 }));
  subscribers.push(...own);
  const subscriptions = interests.map(({ workspace, contract }, index) => {
    const subscriber = own[index] as Subscriber;
    return bus.workspace(workspace).events.observe(
      (change) => {
        subscriber.changes++;
        subscriber.updatedAt = stamp();
        hold(subscriber.holding, change);
      },
      {
        contract,
        onStatus({ type }) {
          if (subscriber.isSynced && type === "stale") subscriber.outages++;
          subscriber.isSynced = type === "synced";
          if (subscriber.isSynced) subscriber.updatedAt = stamp();
        },
      },
    );
  });
  await Promise.all(subscriptions.map(({ synced }) => synced));
}

offer({
  /** Opens every connection at once. Gives the seconds until all subscribers were synced, or null past the limit. */
  subscribe(way: Way, servers: string, connections: Interest[][], limitSeconds: number) {
    const startedAt = performance.now();
    // All connect before any reads, or the replays in this one process would hold the later dials up past their limit.
    const all = Promise.all(connections.map(() => CLIENTS[way]({ servers }))).then((buses) =>
      Promise.all(buses.map((bus, index) => follow(bus, connections[index] ?? []))),
    );
    return Promise.race([all.then(() => (performance.now() - startedAt) / 1_000), delay(limitSeconds * 1_000, null)]);
  },

  /** Returns once it is connected, so there need be no leader yet. */
  async subscribeEarly(servers: string, interests: Interest[]) {
    void follow(await connect({ servers }), interests);
  },

  states: () => subscribers.map(({ holding: _, ...state }) => state),
  holdings: () => subscribers.map(({ holding }) => holding),
});
