// The subscribers of the tenant that makes the load. They share one connection of the library.
import { messageOf } from "../../../api/errors.ts";
import { pause } from "../../../internal/async/index.ts";
import type { BusClient, Change, Observer } from "../../../src/client/index.ts";
import { offer } from "../../bench/child.ts";
import type { Login } from "../broker.ts";
import { connectLibrary } from "./library.ts";

/** Longer than any scenario. */
const REQUEUE_MS = 3_600_000;

export interface Following {
  /** A name, or a glob if it has a `*`. */
  readonly workspace: string;
  readonly contract?: string;
  readonly labels?: string;
  readonly group?: string;
  readonly concurrency?: number;
  /** The observer asks to run again much later for the record of this name. */
  readonly requeues?: string;
  /** Each call of the observer takes so long. */
  readonly takesMs?: number;
  /** The observer throws at every call. */
  readonly throws?: boolean;
  /** Its records count in `withContract`. */
  readonly tracksContracts?: boolean;
}

let bus: BusClient;
const seen = { synced: 0, records: 0, gones: 0, requeued: 0, bytes: 0, names: 0 };
/** A flag for each event's number. Its size is fixed, so that counting names takes none of the memory that is measured. */
const hasSeen = new Uint8Array(1_000_000);

/** By workspace: when an observer was last called for it, by the wall clock. */
const lastCalls = new Map<string, number>();
/** By subscription and event: the padding of the contract that came with it last. */
const paddings = new Map<string, number>();

function noteName(name: string): void {
  const number = Number(name.split("-").at(-1));
  if (hasSeen[number] === 0) seen.names++;
  hasSeen[number] = 1;
}

function observerOf({ requeues, throws, takesMs, tracksContracts }: Following, id: number): Observer<"events"> {
  return (change: Change<"events">) => {
    seen[change.gone ? "gones" : "records"]++;
    seen.bytes += JSON.stringify(change).length;
    if (!change.gone) noteName(change.name);
    lastCalls.set(change.workspace, Date.now());
    if (tracksContracts && !change.gone && !change.truncated)
      paddings.set(`${id} ${change.name}`, change.contract?.status?.conditions?.[0]?.message?.length ?? 0);
    if (takesMs) return pause(takesMs).then(() => undefined);
    if (throws) throw new Error("this observer always fails");
    if (change.name !== requeues) return undefined;
    seen.requeued++;
    return { requeueAfterMs: REQUEUE_MS };
  };
}

const calls = {
  async connect(login: Login) {
    bus = await connectLibrary(login);
  },

  follow(followings: Following[]) {
    for (const [id, following] of followings.entries()) {
      const { workspace, contract, labels, group, concurrency } = following;
      const { events } = workspace.includes("*") ? bus.workspaces(workspace) : bus.workspace(workspace);
      const subscription = events.observe(observerOf(following, id), {
        contract,
        labels,
        group,
        concurrency,
        onError() {},
      });
      subscription.synced.then(() => seen.synced++).catch(() => {});
    }
  },

  /** Totals over all subscriptions. `records`, `gones` and `bytes` count each call of an observer, and `names` each event once. */
  seen: () => seen,

  lastCall: (workspace: string) => lastCalls.get(workspace) ?? 0,

  /** How many records of all subscriptions have a contract with so much padding. */
  withContract: (padding: number) => [...paddings.values()].filter((each) => each === padding).length,

  /** Asks for all the names at once, and counts the calls by how they ended. */
  async get(workspace: string, names: string[]) {
    const { events } = bus.workspace(workspace);
    const endings: Record<string, number> = {};
    const get = async (name: string): Promise<void> => {
      const ending = await events.get(name).then(
        (record) => (record?.name === name ? "found" : "missing"),
        (error) => error.reason ?? messageOf(error),
      );
      endings[ending] = (endings[ending] ?? 0) + 1;
    };
    await Promise.all(names.map(get));
    return endings;
  },

  /** Bytes in use after a full garbage collection. */
  heldBytes() {
    globalThis.gc?.();
    const { heapUsed, external } = process.memoryUsage();
    return heapUsed + external;
  },
};
export type TenantCalls = typeof calls;
offer(calls);
