import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import type { StreamState } from "@nats-io/jetstream";
import type { Msg } from "@nats-io/transport-node";
import { type LocalNatsServer, startNatsServer } from "../../internal/local-servers/nats-server.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import type { Delivery } from "../../internal/nats/stream/delivery.ts";
import { ensureEpoch, ensureStream } from "../../internal/nats/stream/stream.ts";
import { Tail } from "../../internal/nats/stream/tail.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { startNatsCluster } from "../support/nats-cluster.ts";
import { COMPARE_EVERY } from "./holding.ts";
import { dataOf, subjectOf, type Write } from "./input.ts";

const POLL_MS = 50;
/** A leader may list a million records before it writes one. */
export const STALL_MS = 300_000;

/** Milliseconds on the clock that nats-server stamps its messages with. */
export function now(): number {
  return performance.timeOrigin + performance.now();
}

/** A new nats-server or cluster with an empty stream, set up as contractbus does it, and a view of what reaches the stream. */
export class Stream {
  readonly nodes: readonly LocalNatsServer[];
  readonly #link: Link;

  private constructor(nodes: readonly LocalNatsServer[], link: Link) {
    this.nodes = nodes;
    this.#link = link;
  }

  static async start(program: string): Promise<Stream> {
    return Stream.#createOn([await startNatsServer({ program })]);
  }

  /** Three nodes, each with a copy. */
  static async startOnCluster(program: string): Promise<Stream> {
    return Stream.#createOn((await startNatsCluster({ program })).nodes);
  }

  static async #createOn(nodes: readonly LocalNatsServer[]): Promise<Stream> {
    const link = await openConnection({ servers: nodes.map(({ url }) => url) }, new Telemetry().log);
    await ensureStream(link, { replicas: nodes.length, storage: "file" });
    await ensureEpoch(link);
    return new Stream(nodes, link);
  }

  /** The only node, or the first. */
  get server(): LocalNatsServer {
    return this.nodes[0] as LocalNatsServer;
  }

  /** How many records the server has stored and acknowledged, replaced ones included. */
  async written(): Promise<number> {
    return writesOf(await this.#state());
  }

  /** Waits for so many writes in all, and gives the server's time of the last. `check` may throw to give up. */
  async reached(writes: number, check: () => void): Promise<number> {
    let progress = { writes: 0, at: now() };
    while (true) {
      await delay(POLL_MS);
      const state = await this.#state();
      if (writesOf(state) >= writes) return Date.parse(state.last_ts);
      if (writesOf(state) > progress.writes) progress = { writes: writesOf(state), at: now() };
      assert(now() - progress.at < STALL_MS, `the stream stopped at ${progress.writes} of ${writes} writes`);
      check();
    }
  }

  /** Throws unless the stream holds these records and no others. Returns when each subject was last written. */
  async check(expected: readonly Write[]): Promise<Map<string, number>> {
    const missing = new Map(expected.map((write) => [subjectOf(write), write]));
    const storedAt = new Map<string, number>();
    const receive = ({ message, storedAt: time }: Delivery): void => {
      checkRecord(message, missing.get(message.subject), storedAt.size % COMPARE_EVERY === 0);
      missing.delete(message.subject);
      storedAt.set(message.subject, time);
    };
    await Tail.readAll(this.#link, { filter: this.#link.subjects.allState, receive }, new AbortController().signal);
    assert.equal(missing.size, 0, `the stream lacks ${missing.size} records, such as ${missing.keys().next().value}`);
    return storedAt;
  }

  async close(): Promise<void> {
    await this.#link.close();
    await Promise.all(this.nodes.map((node) => node.close()));
  }

  async #state(): Promise<StreamState> {
    return (await (await this.#link.manager).streams.info(this.#link.subjects.stream)).state;
  }
}

/** The first message is the epoch. */
function writesOf({ last_seq }: StreamState): number {
  return last_seq - 1;
}

function checkRecord(message: Msg, write: Write | undefined, inFull: boolean): void {
  assert(write, `${message.subject} should not be in the stream, or not twice`);
  const { data } = message.json<{ data: ReturnType<typeof dataOf> }>();
  const isLatest =
    data.contract?.status.observedGeneration === write.contract.version &&
    data.event?.metadata.resourceVersion === write.event?.version.toString();
  assert(isLatest, `${message.subject} is out of date`);
  if (inFull) assert.deepEqual(data, dataOf(write));
}
