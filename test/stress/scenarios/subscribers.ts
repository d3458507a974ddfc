// Subscribers that are many, slow or narrow.
import { availableParallelism } from "node:os";
import { Child } from "../../bench/child.ts";
import type { User } from "../broker.ts";
import type { Rig } from "../rig.ts";
import { breakdown, bytesPerSecond, type Check, check, count, megabytes, type Scenario } from "../scenario.ts";
import { Subscribers } from "../subscribers.ts";
import { addTenant, contractName, eventName, NOISY } from "../tenants.ts";

/** The library reads the watch where it may, and otherwise the stream. */
const READERS = { watch: "tenant", stream: "stream-tenant" } as const satisfies Record<string, User>;
type Way = keyof typeof READERS;
const WAYS = Object.keys(READERS) as Way[];

/** With this padding, an event's record takes about `RECORD_BYTES`. */
const PADDING = 3_280;
const RECORD_BYTES = 5_000;
/** A replay may take this many times the bytes of its records, and the time that those need on the link. */
const SLACK = 1.5;

function byContract(subscriptions: number, events: number): Scenario {
  return {
    about: `${subscriptions} subscriptions by contract in a workspace of ${count(events)} events`,
    populate: (cluster) => addTenant(cluster, { contracts: events / 100, events }),
    async *load(rig) {
      const followings = Array.from({ length: subscriptions }, (_, index) => ({
        workspace: NOISY,
        contract: contractName(index),
      }));
      for (const way of WAYS) {
        const subscribers = await Subscribers.connect(rig, rig.broker.login(READERS[way]));
        const { synced, records, seconds } = await subscribers.follow(followings, 150);
        const isWhole = synced === subscriptions && records === subscriptions * 100;
        yield check(isWhole, `${way}: ${synced} synced with ${count(records)} records in ${seconds.toFixed(1)} s`);
      }
    },
  };
}

interface SlowLink {
  readonly subscriptions: number;
  /** The size of the workspace, which each subscription replays. */
  readonly bytesEach: number;
  readonly megabits: number;
}

async function replayOver(rig: Rig, way: Way, { subscriptions, bytesEach, megabits }: SlowLink): Promise<Check> {
  const proxy = await rig.proxy();
  proxy.throttle(bytesPerSecond(megabits));
  const subscribers = await Subscribers.connect(rig, rig.broker.login(READERS[way], proxy.port));
  const idealSeconds = (subscriptions * bytesEach) / bytesPerSecond(megabits);
  const followings = Array(subscriptions).fill({ workspace: NOISY });
  const { synced, records, bytes, seconds } = await subscribers.follow(followings, idealSeconds * SLACK);
  const isWhole = synced === subscriptions && records === (subscriptions * bytesEach) / RECORD_BYTES;
  return check(
    isWhole && proxy.bytesToClient < bytes * SLACK,
    `${way}: ${synced} synced in ${count(seconds)} s where ${count(idealSeconds)} would do, ` +
      `${megabytes(proxy.bytesToClient)} sent for ${megabytes(bytes)}`,
  );
}

/** Each way has a link to itself, and they replay at the same time. */
function slowLink(link: SlowLink, ways: readonly Way[]): Scenario {
  const { subscriptions, bytesEach, megabits } = link;
  const who =
    subscriptions === 1 ? "one subscription replays" : `${subscriptions} subscriptions on one connection replay`;
  return {
    about: `${who} ${megabytes(subscriptions * bytesEach)} over ${megabits} Mbit/s, from the ${ways.join(" and the ")}`,
    populate: (cluster) => addTenant(cluster, { events: bytesEach / RECORD_BYTES, padding: PADDING }),
    async *load(rig) {
      yield* await Promise.all(ways.map((way) => replayOver(rig, way, link)));
    },
  };
}

function manyGets(calls: number, way: Way): Scenario {
  return {
    about: `${count(calls)} calls of get at once from the ${way}, while other processes keep every core busy`,
    populate: (cluster) => addTenant(cluster, { events: calls }),
    async *load(rig) {
      const caller = await Subscribers.connect(rig, rig.broker.login(READERS[way]));
      for (let core = 0; core < availableParallelism(); core++) {
        rig.adopt(new Child("a busy process", [process.execPath, "--eval", "while (true);"]));
      }
      const start = performance.now();
      const names = Array.from({ length: calls }, (_, index) => eventName(index));
      const endings = await caller.probe.call("get", NOISY, names);
      const seconds = (performance.now() - start) / 1_000;
      // Through the stream each call needs a turn and a consumer, so most time out. None may give a wrong answer.
      const timedOut = way === "stream" ? (endings.starting ?? 0) + (endings.unanswered ?? 0) : 0;
      yield check(endings.found === calls - timedOut, `${breakdown(endings)} in ${seconds.toFixed(1)} s`);
    },
  };
}

const SHARED_LINK: SlowLink = { subscriptions: 200, bytesEach: 1_135_000, megabits: 100 };

export const SUBSCRIBERS: Record<string, Scenario> = {
  "by-contract": byContract(300, 100_000),
  "shared-link": slowLink(SHARED_LINK, ["watch"]),
  "shared-link-stream": slowLink(SHARED_LINK, ["stream"]),
  "thin-link": slowLink({ subscriptions: 1, bytesEach: 10_000_000, megabits: 2 }, WAYS),
  "many-gets": manyGets(5_000, "watch"),
  "many-gets-stream": manyGets(5_000, "stream"),
};
