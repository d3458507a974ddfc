import { isDeepStrictEqual } from "node:util";
import { messageOf } from "../../../../api/errors.ts";
import type { Projection } from "../../../runtime/projection.ts";
import { type Outcome, ReconcileQueue } from "../../../runtime/reconcile-queue.ts";
import {
  type Health,
  type ObjectChange,
  type Source,
  type Watch,
  type WatchSink,
  worstHealth,
} from "../../../runtime/source.ts";
import { FailureLog, type Metric, type Telemetry } from "../../../runtime/telemetry.ts";
import { GET_FAILURES, GetError } from "../../bounded-get.ts";
import { DISCOVERY_DEFAULTS, type DiscoveryOptions, sharedPods } from "../../discovery-options.ts";
import {
  byPodName,
  type EnginePod,
  type EngineRules,
  engineRules,
  type MasterPod,
  readEnginePod,
  type VllmPod,
} from "../engine-pods.ts";
import { type Answer, enginesProjection, isAnswerFor } from "../projection.ts";
import { type Segment, segmentResolver } from "../segments.ts";
import { listSegments, originOf } from "./mooncake-master.ts";

const POLLS: Metric = { name: "contractbus_mooncake_polls_total", help: "Polls of Mooncake masters, by outcome." };

/** A master that has just started or taken over lists no segment until its clients, which retry each second, are back. */
const REMOUNT_MS = 5_000;

/** A new pod is asked about early, but a rollout must not hammer the master. */
const MIN_GAP_MS = 500;

/** Each workspace with a master that hangs holds one of these until its time limit. */
const CONCURRENT_POLLS = 64;

const FIRST_POLL: Health = {
  ready: false,
  reason: "starting",
  detail: "waiting for the Mooncake master's first reply",
};

/** The engines topic, whose second input is a poller of the real Mooncake masters. */
export function enginesTopic(options: DiscoveryOptions, telemetry: Telemetry): Projection {
  return enginesProjection(engineRules(options), sharedPods(options), {
    from: (source, sink) => new MooncakePoller(source, sink, options, telemetry),
    read: (body) => body as Answer,
  });
}

/** The ready engines of one workspace. */
interface Fleet {
  readonly vllm: Map<string, VllmPod>;
  readonly masters: Map<string, MasterPod>;
  readonly answers: Map<string, Answer>;
  readonly failureLog: FailureLog;
  health: Health;
  lastAskedAt: number;
  /** The master that answered the latest poll, and since when it has. It is null if that poll had no reply. */
  leader?: { readonly uid: string; readonly since: number } | null;
}

interface Reply {
  /** The masters that answered, by name. */
  readonly masters: readonly MasterPod[];
  /** What the first of them lists. */
  readonly segments: readonly Segment[];
}

/**
 * A workspace found while its pods are being listed is `starting` until its first poll has ended, well or badly.
 * A failed poll changes no answer: unknown is not the same as unresolved. Without a master, there are no segments.
 */
class MooncakePoller implements Watch {
  readonly #sink: WatchSink;
  readonly #rules: EngineRules;
  readonly #intervalMs: number;
  readonly #telemetry: Telemetry;
  readonly #pods: Watch;
  readonly #fleets = new Map<string, Fleet>();
  readonly #queue = new ReconcileQueue({ concurrency: CONCURRENT_POLLS, reconcile: (name) => this.#poll(name) });
  /** Workspaces whose poll waits for their pods to be known. */
  readonly #parked = new Set<string>();
  readonly #stopping = new AbortController();
  #relistedAt = Number.NEGATIVE_INFINITY;

  constructor(source: Source, sink: WatchSink, options: DiscoveryOptions, telemetry: Telemetry) {
    this.#sink = sink;
    this.#rules = engineRules(options);
    this.#intervalMs = options.enginesIntervalMs ?? DISCOVERY_DEFAULTS.enginesIntervalMs;
    this.#telemetry = telemetry;
    // Each series starts at zero, so that a rate shows its first increase.
    for (const outcome of ["ok", "malformed", ...GET_FAILURES]) telemetry.counter(POLLS, { outcome });
    this.#pods = source.watch(sharedPods(options), {
      changed: (batch) => this.#podsChanged(batch),
      healthChanged: () => this.#podsHealthChanged(),
    });
  }

  health(workspace?: string): Health {
    const fleets = workspace === undefined ? [...this.#fleets.values()] : [this.#fleets.get(workspace)];
    return worstHealth([...fleets.flatMap((fleet) => fleet?.health ?? []), this.#pods.health(workspace)]);
  }

  relist(): void {
    this.#relistedAt = performance.now();
    this.#pods.relist();
    for (const workspace of this.#fleets.keys()) this.#queue.add(workspace);
  }

  stop(): void {
    this.#stopping.abort();
    this.#pods.stop();
    void this.#queue.close();
  }

  #podsChanged(batch: readonly ObjectChange[]): void {
    const withdrawn: ObjectChange[] = [];
    for (const { workspace, name, body } of batch) {
      const pod = this.#readyEngine(body);
      const fleet = this.#fleets.get(workspace) ?? (pod && this.#addFleet(workspace));
      if (!fleet) continue;
      const answer = fleet.answers.get(name);
      if (answer && !isAnswerFor(answer, pod)) {
        fleet.answers.delete(name);
        withdrawn.push({ workspace, name, uid: answer.uid, body: undefined });
      }
      const wasMaster = fleet.masters.delete(name);
      fleet.vllm.delete(name);
      if (pod?.kind === "vllm") fleet.vllm.set(name, pod);
      if (pod?.kind === "mooncake") fleet.masters.set(name, pod);
      if (wasMaster || (pod && !fleet.answers.has(name))) this.#queue.add(workspace);
    }
    if (withdrawn.length > 0) this.#sink.changed(withdrawn);
  }

  #podsHealthChanged(): void {
    for (const workspace of this.#parked) {
      if (this.#pods.health(workspace).ready && this.#parked.delete(workspace)) this.#queue.add(workspace);
    }
    this.#sink.healthChanged();
  }

  /** An unreadable pod is reported by the topic's own input, and is not polled for. */
  #readyEngine(body: unknown): Exclude<EnginePod, { kind: "not-ready" }> | undefined {
    try {
      const pod = body === undefined ? undefined : readEnginePod(body, this.#rules);
      return pod?.kind === "not-ready" ? undefined : pod;
    } catch {
      return undefined;
    }
  }

  #addFleet(workspace: string): Fleet {
    const pods = this.#pods.health(workspace);
    const fleet: Fleet = {
      vllm: new Map(),
      masters: new Map(),
      answers: new Map(),
      failureLog: new FailureLog(this.#telemetry.log.child({ workspace }), "polling the Mooncake master"),
      health: pods.ready ? pods : FIRST_POLL,
      lastAskedAt: Number.NEGATIVE_INFINITY,
    };
    this.#fleets.set(workspace, fleet);
    return fleet;
  }

  async #poll(workspace: string): Promise<Outcome> {
    const fleet = this.#fleets.get(workspace);
    if (!fleet) return undefined;
    if (fleet.vllm.size + fleet.masters.size === 0) {
      this.#fleets.delete(workspace);
      return this.#sink.healthChanged();
    }
    // While the pods are unknown, the master's IP may be another's by now.
    if (!this.#pods.health(workspace).ready) return void this.#parked.add(workspace);

    const startedAt = performance.now();
    const asked = new Map(fleet.vllm);
    // Only a poll tells a leader from its standbys, so several masters are asked even without a vLLM pod.
    const masters = asked.size > 0 || fleet.masters.size > 1 ? [...fleet.masters.values()].sort(byPodName) : [];
    const tooSoonMs = fleet.lastAskedAt + Math.min(MIN_GAP_MS, this.#intervalMs) - startedAt;
    if (masters.length > 0 && tooSoonMs > 0) return { requeueAfterMs: tooSoonMs };
    if (masters.length > 0) fleet.lastAskedAt = startedAt;

    const reply = masters.length > 0 ? await this.#ask(masters, fleet.failureLog) : { masters, segments: [] };
    if (this.#stopping.signal.aborted) return undefined;
    const remountMs = noteLeader(fleet, reply?.masters[0], startedAt);
    if (reply) this.#answer(workspace, fleet, asked, reply, remountMs === 0);
    const isAwaited = !fleet.health.ready || fleet.health.listedAt <= this.#relistedAt;
    fleet.health = { ready: true, listedAt: startedAt };
    if (isAwaited) this.#sink.healthChanged();
    return { requeueAfterMs: Math.min(this.#intervalMs, remountMs || this.#intervalMs) };
  }

  /** Undefined if no master answered. Standbys refuse with a 503, which is no failure while another master answers. */
  async #ask(masters: readonly MasterPod[], failureLog: FailureLog): Promise<Reply | undefined> {
    const { signal } = this.#stopping;
    const results = await Promise.all(
      masters.map((master) =>
        listSegments(master, signal).then(
          (segments) => ({ master, segments, error: undefined }),
          (error: unknown) => ({ master, segments: undefined, error }),
        ),
      ),
    );
    if (signal.aborted) return undefined;
    const answered = results.filter((result) => result.segments !== undefined);
    if (answered[0]) {
      this.#telemetry.counter(POLLS, { outcome: "ok" })();
      failureLog.clear();
      return { masters: answered.map(({ master }) => master), segments: answered[0].segments };
    }
    const first = results[0]?.error;
    this.#telemetry.counter(POLLS, { outcome: first instanceof GetError ? first.failure : "malformed" })();
    failureLog.report(results.map(({ master, error }) => `${originOf(master)}: ${messageOf(error)}`).join("; "));
    return undefined;
  }

  /** A reply says nothing of a pod that came after the question: its IP may have been another's then. */
  #answer(workspace: string, fleet: Fleet, asked: ReadonlyMap<string, VllmPod>, reply: Reply, isWhole: boolean): void {
    const batch: ObjectChange[] = [];
    const put = (name: string, uid: string, answer: Answer | undefined): void => {
      if (isDeepStrictEqual(answer, fleet.answers.get(name))) return;
      if (answer) fleet.answers.set(name, answer);
      else fleet.answers.delete(name);
      batch.push({ workspace, name, uid, body: answer });
    };
    for (const [name, { uid, engine }] of fleet.masters) {
      const hasAnswered = reply.masters.some((master) => master.uid === uid);
      put(name, uid, hasAnswered ? { uid, podIP: engine.podIP } : undefined);
    }
    const resolve = segmentResolver(reply.segments);
    for (const [name, { uid, ips, engine }] of asked) {
      const answer = { uid, podIP: engine.podIP, mooncake: resolve(ips) };
      if ((isWhole || answer.mooncake.resolved) && isAnswerFor(answer, fleet.vllm.get(name))) put(name, uid, answer);
    }
    if (batch.length > 0) this.#sink.changed(batch);
  }
}

/** Notes which master answered, and returns how much longer its list may lack segments. The very first is trusted. */
function noteLeader(fleet: Fleet, master: MasterPod | undefined, now: number): number {
  if (!master) fleet.leader = null;
  else if (fleet.leader?.uid !== master.uid) {
    fleet.leader = { uid: master.uid, since: fleet.leader === undefined ? Number.NEGATIVE_INFINITY : now };
  }
  return fleet.leader ? Math.max(fleet.leader.since + REMOUNT_MS - now, 0) : 0;
}
