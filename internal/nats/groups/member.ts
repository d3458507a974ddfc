import { Glob } from "../../../api/workspaces.ts";
import { type BackoffPolicy, backoffMs, childController, every, Wakeup } from "../../async/index.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";
import type { Staleness } from "../subscribe/status-feed.ts";
import { feedStatus, StatusPoller } from "../subscribe/status-poller.ts";
import { joinOnStream } from "./fallback/stream-member.ts";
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
    if (!this.#membership.link.connected) return Promise.resolve();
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

  /** While the list of sources cannot be read, those that are known go on as they are. */
  #followSources(glob: Glob, asking: AbortController): void {
    const { link } = this.#membership;
    const poller = new StatusPoller({ ...this.#membership, signal: asking.signal }, "listing the sources");
    // If a source returns, its cursor shows whether the group has lost its place meanwhile.
    const cursors = new Map<string, string | undefined>();
    const failed = (): void => {
      const status = poller.leaders.get(undefined);
      if (status && !status.synced) this.#sourceless = status;
      this.#report();
    };
    const poll = async (): Promise<boolean> => {
      if (!link.connected) throw new Error("the connection to NATS was lost");
      const leases = await new LeaseBucket(link).list();
      asking.signal.throwIfAborted();
      const listed = leases.filter(({ claim }) => glob.reaches(claim)).map(({ source }) => source);
      for (const source of listed) if (!this.#loops.has(source)) this.#addLoop(source, asking, cursors.get(source));
      for (const [source = "", loop] of this.#loops) {
        if (listed.includes(source) || loop.status.type !== "stale" || loop.held > 0) continue;
        cursors.set(source, loop.cursor);
        loop.close();
        this.#loops.delete(source);
      }
      this.#sourceless = { reason: "unanswered" };
      this.#report();
      poller.failureLog.clear();
      return this.#loops.size > 0;
    };
    poller.start({ poll, failed, disconnected: failed });
  }

  #report(): void {
    const statuses = Array.from(this.#loops.values(), ({ status }) => status);
    this.#membership.sink.status(statuses.length > 0 ? statuses : [feedStatus(this.#sourceless, undefined)]);
  }

  /** Returns false if the group has filters that the stream cannot apply. */
  #fallBack(cause: string, asking: AbortController): boolean {
    const { link, selector, identity, concurrency, signal } = this.#membership;
    if (selector.filter) return false;
    if (asking.signal.aborted) return true;
    asking.abort();
    link.log.warn({ group: identity.group, cause }, "a member reads the stream, so another may hold the same record");
    const [reading, wakeup] = [childController(signal), new Wakeup()];
    joinOnStream({ ...this.#membership, signal: reading.signal }, identity, concurrency);
    let probes = 0;
    const probe = async (): Promise<void> => {
      const answers = Array.from(this.#loops.keys(), (source) => requestWork(this.#membership, source, {}));
      const isAnswered = await Promise.all(answers).then(Boolean, () => false);
      if (!isAnswered || reading.signal.aborted) return;
      reading.abort();
      this.#askLeaders();
    };
    link.onConnectivity((connected) => connected && wakeup.fire(), reading.signal);
    void every(() => backoffMs(PROBES, ++probes), probe, { signal: reading.signal, wakeup, waitFirst: true });
    return true;
  }
}
