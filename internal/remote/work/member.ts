import { Glob } from "../../../api/workspaces.ts";
import { type BackoffPolicy, backoffMs, childController, every, Wakeup } from "../../async/index.ts";
import { followSources } from "../polling.ts";
import { feedStatus } from "../staleness.ts";
import type { Staleness } from "../transport.ts";
import { roomFor } from "./slots.ts";
import { WorkLoop } from "./work-loop.ts";
import { type Membership, requestWork } from "./work-request.ts";

/** NATS logs each denied request, so a member that reads the stream asks seldom whether it still has to. */
const PROBES: BackoffPolicy = { initialMs: 2_000, maxMs: 30_000 };

/** One member of a group. It asks the leader of each source for work, and reads the stream only if it cannot. */
export class Member {
  readonly #membership: Membership;
  /** By source. A member of a group on one workspace has one loop, under `undefined`. */
  #loops = new Map<string | undefined, WorkLoop>();
  /** The status of a glob for as long as it reaches no source. */
  #sourceless: "replaying" | Staleness = "replaying";

  constructor(membership: Membership) {
    this.#membership = membership;
    queueMicrotask(() => membership.signal.aborted || this.#askLeaders());
  }

  /** Once the member has closed: settles when each leader has answered its last request. */
  left(): Promise<unknown> {
    if (this.#membership.transport.outage) return Promise.resolve();
    return Promise.all(Array.from(this.#loops.values(), (loop) => loop.lastRequest));
  }

  #askLeaders(): void {
    const asking = childController(this.#membership.signal);
    const { workspace } = this.#membership.selector;
    this.#loops = new Map();
    if (workspace instanceof Glob) this.#followSources(workspace, asking);
    else this.#addLoop(undefined, asking);
  }

  #addLoop(source: string | undefined, asking: AbortController, cursor?: string): void {
    const owner = {
      room: (loop: WorkLoop) => roomFor(loop, [...this.#loops.values()], this.#membership.concurrency),
      freed: () => {
        for (const loop of this.#loops.values()) loop.review();
      },
      changed: () => asking.signal.aborted || this.#report(),
      cannotAsk: (cause: string) => this.#fallBack(cause, asking),
    };
    this.#loops.set(source, new WorkLoop({ ...this.#membership, signal: asking.signal }, source, owner, cursor));
  }

  #followSources(glob: Glob, asking: AbortController): void {
    // If a source returns, its cursor shows whether the group has lost its place meanwhile.
    const cursors = new Map<string, string | undefined>();
    const failed = (staleness: Staleness): void => {
      this.#sourceless = staleness;
      this.#report();
    };
    const listed = (sources: readonly string[]): boolean => {
      for (const source of sources) if (!this.#loops.has(source)) this.#addLoop(source, asking, cursors.get(source));
      for (const [source = "", loop] of this.#loops) {
        if (sources.includes(source) || loop.status.type !== "stale" || loop.held > 0) continue;
        cursors.set(source, loop.cursor);
        loop.close();
        this.#loops.delete(source);
      }
      this.#sourceless = { reason: "unanswered" };
      this.#report();
      return this.#loops.size > 0;
    };
    followSources({ ...this.#membership, signal: asking.signal }, glob, { listed, failed });
  }

  #report(): void {
    const statuses = Array.from(this.#loops.values(), ({ status }) => status);
    this.#membership.sink.status(statuses.length > 0 ? statuses : [feedStatus(this.#sourceless, undefined)]);
  }

  /** Returns false if the stream is out of reach, or the group has filters that the stream cannot apply. */
  #fallBack(cause: string, asking: AbortController): boolean {
    const { transport, selector, identity, signal, joinOnStream } = this.#membership;
    if (!joinOnStream || selector.filter) return false;
    if (asking.signal.aborted) return true;
    asking.abort();
    transport.log.warn(
      { group: identity.group, cause },
      "a member reads the stream, so another may hold the same record",
    );
    const [reading, wakeup] = [childController(signal), new Wakeup()];
    joinOnStream({ ...this.#membership, signal: reading.signal });
    let probes = 0;
    const probe = async (): Promise<void> => {
      const answers = Array.from(this.#loops.keys(), (source) => requestWork(this.#membership, source, {}));
      const isAnswered = await Promise.all(answers).then(Boolean, () => false);
      if (!isAnswered || reading.signal.aborted) return;
      reading.abort();
      this.#askLeaders();
    };
    transport.onConnectivity((outage) => outage ?? wakeup.fire(), reading.signal);
    void every(() => backoffMs(PROBES, ++probes), probe, { signal: reading.signal, wakeup, waitFirst: true });
    return true;
  }
}
