import { isDeepStrictEqual } from "node:util";
import { messageOf, orUndefined } from "../../../../api/errors.ts";
import { HTTP_FAILURES, HttpError } from "../../../input/bounded-request.ts";
import { unhealthy } from "../../../kube/failures.ts";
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

/** A new or restarted master lists no segment until its clients, which retry each second, have mounted theirs again. */
const REMOUNT_MS = 5_000;

/** A new pod causes an early poll. This gap keeps a rollout from flooding the master with polls. */
const MIN_GAP_MS = 500;

/** A workspace whose master hangs occupies one of these slots until the request times out. */
const CONCURRENT_POLLS = 64;

const FIRST_POLL = unhealthy("starting", "waiting for the Mooncake master's first reply");

/** The engines topic, whose second input is a poller of the real Mooncake masters. */
export function enginesTopic(options: DiscoveryOptions, telemetry: Telemetry): Projection {
  return enginesProjection(engineRules(options), sharedPods(options), {
    from: (source, sink) => new MooncakePoller(source, sink, options, telemetry),
    read: (body) => body as Answer,
  });
}

/** The ready engines of one workspace. */
interface WorkspaceEngines {
  readonly vllm: Map<string, VllmPod>;
  readonly masters: Map<string, MasterPod>;
  readonly answers: Map<string, Answer>;
  readonly failureLog: FailureLog;
  health: Health;
  lastAskedAt: number;
  /** The master that answered the latest poll, and since when. It is null if none did, and undefined before any poll. */
  activeMaster?: { readonly uid: string; readonly since: number } | null;
}

interface Reply {
  /** The masters that answered, by name. */
  readonly masters: readonly MasterPod[];
  /** The segments that the first of those masters lists. */
  readonly segments: readonly Segment[];
}

/**
 * Polls each workspace's masters. A workspace found during a list of pods is `starting` until its first poll ends.
 * A failed poll changes no answer, since unknown is not unresolved. A workspace without a master has no segments.
 */
class MooncakePoller implements Watch {
  readonly #sink: WatchSink;
  readonly #rules: EngineRules;
  readonly #intervalMs: number;
  readonly #telemetry: Telemetry;
  readonly #pods: Watch;
  readonly #workspaces = new Map<string, WorkspaceEngines>();
  readonly #queue = new ReconcileQueue({ concurrency: CONCURRENT_POLLS, reconcile: (name) => this.#poll(name) });
  /** Workspaces whose poll waits for their pods to be known. */
  readonly #awaitingPods = new Set<string>();
  readonly #stopping = new AbortController();
  #relistedAt = Number.NEGATIVE_INFINITY;

  constructor(source: Source, sink: WatchSink, options: DiscoveryOptions, telemetry: Telemetry) {
    this.#sink = sink;
    this.#rules = engineRules(options);
    this.#intervalMs = options.enginesIntervalMs ?? DISCOVERY_DEFAULTS.enginesIntervalMs;
    this.#telemetry = telemetry;
    // Each series starts at zero, so that a rate shows its first increase.
    for (const outcome of ["ok", "malformed", ...HTTP_FAILURES]) telemetry.counter(POLLS, { outcome });
    this.#pods = source.watch(sharedPods(options), {
      changed: (batch) => this.#podsChanged(batch),
      healthChanged: () => this.#podsHealthChanged(),
    });
  }

  health(workspace?: string): Health {
    const asked = workspace === undefined ? [...this.#workspaces.values()] : [this.#workspaces.get(workspace)];
    return worstHealth([...asked.flatMap((engines) => engines?.health ?? []), this.#pods.health(workspace)]);
  }

  relist(): void {
    this.#relistedAt = performance.now();
    this.#pods.relist();
    for (const workspace of this.#workspaces.keys()) this.#queue.add(workspace);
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
      const engines = this.#workspaces.get(workspace) ?? (pod && this.#addWorkspace(workspace));
      if (!engines) continue;
      const answer = engines.answers.get(name);
      if (answer && !isAnswerFor(answer, pod)) {
        engines.answers.delete(name);
        withdrawn.push({ workspace, name, uid: answer.uid, body: undefined });
      }
      const wasMaster = engines.masters.delete(name);
      engines.vllm.delete(name);
      if (pod?.kind === "vllm") engines.vllm.set(name, pod);
      if (pod?.kind === "mooncake") engines.masters.set(name, pod);
      if (wasMaster || (pod && !engines.answers.has(name))) this.#queue.add(workspace);
    }
    if (withdrawn.length > 0) this.#sink.changed(withdrawn);
  }

  #podsHealthChanged(): void {
    for (const workspace of this.#awaitingPods) {
      if (this.#pods.health(workspace).ready && this.#awaitingPods.delete(workspace)) this.#queue.add(workspace);
    }
    this.#sink.healthChanged();
  }

  /** Undefined for an unreadable pod too, which the topic's own input of pods reports. */
  #readyEngine(body: unknown): Exclude<EnginePod, { kind: "not-ready" }> | undefined {
    const pod = body === undefined ? undefined : orUndefined(() => readEnginePod(body, this.#rules));
    return pod?.kind === "not-ready" ? undefined : pod;
  }

  #addWorkspace(workspace: string): WorkspaceEngines {
    const pods = this.#pods.health(workspace);
    const engines: WorkspaceEngines = {
      vllm: new Map(),
      masters: new Map(),
      answers: new Map(),
      failureLog: new FailureLog(this.#telemetry.log.child({ workspace }), "polling the Mooncake master"),
      health: pods.ready ? pods : FIRST_POLL,
      lastAskedAt: Number.NEGATIVE_INFINITY,
    };
    this.#workspaces.set(workspace, engines);
    return engines;
  }

  async #poll(workspace: string): Promise<Outcome> {
    const engines = this.#workspaces.get(workspace);
    if (!engines) return undefined;
    if (engines.vllm.size + engines.masters.size === 0) {
      this.#workspaces.delete(workspace);
      return this.#sink.healthChanged();
    }
    // While the pods are unknown, the master's IP may have passed to another pod.
    if (!this.#pods.health(workspace).ready) return void this.#awaitingPods.add(workspace);

    const startedAt = performance.now();
    const asked = new Map(engines.vllm);
    // Only a poll tells the active master from its standbys, so several masters are asked even without a vLLM pod.
    const masters = asked.size > 0 || engines.masters.size > 1 ? [...engines.masters.values()].sort(byPodName) : [];
    const tooSoonMs = engines.lastAskedAt + Math.min(MIN_GAP_MS, this.#intervalMs) - startedAt;
    if (masters.length > 0 && tooSoonMs > 0) return { requeueAfterMs: tooSoonMs };
    if (masters.length > 0) engines.lastAskedAt = startedAt;

    const reply = masters.length > 0 ? await this.#ask(masters, engines.failureLog) : { masters, segments: [] };
    if (this.#stopping.signal.aborted) return undefined;
    const remountMs = noteActiveMaster(engines, reply?.masters[0], startedAt);
    if (reply) this.#answer(workspace, engines, asked, reply, remountMs === 0);
    const isAwaited = !engines.health.ready || engines.health.listedAt <= this.#relistedAt;
    engines.health = { ready: true, listedAt: startedAt };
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
    this.#telemetry.counter(POLLS, { outcome: first instanceof HttpError ? first.failure : "malformed" })();
    failureLog.report(results.map(({ master, error }) => `${originOf(master)}: ${messageOf(error)}`).join("; "));
    return undefined;
  }

  /** Applies a reply to the pods that existed when the request was sent. A later pod's IP may have been another pod's then. */
  #answer(
    workspace: string,
    engines: WorkspaceEngines,
    asked: ReadonlyMap<string, VllmPod>,
    reply: Reply,
    isComplete: boolean,
  ): void {
    const batch: ObjectChange[] = [];
    const put = (name: string, uid: string, answer: Answer | undefined): void => {
      if (isDeepStrictEqual(answer, engines.answers.get(name))) return;
      if (answer) engines.answers.set(name, answer);
      else engines.answers.delete(name);
      batch.push({ workspace, name, uid, body: answer });
    };
    for (const [name, { uid, engine }] of engines.masters) {
      const hasAnswered = reply.masters.some((master) => master.uid === uid);
      put(name, uid, hasAnswered ? { uid, podIP: engine.podIP } : undefined);
    }
    const resolve = segmentResolver(reply.segments);
    for (const [name, { uid, ips, engine }] of asked) {
      const answer = { uid, podIP: engine.podIP, mooncake: resolve(ips) };
      if ((isComplete || answer.mooncake.resolved) && isAnswerFor(answer, engines.vllm.get(name)))
        put(name, uid, answer);
    }
    if (batch.length > 0) this.#sink.changed(batch);
  }
}

/** Notes which master answered, and returns how much longer its list may lack segments. The first poll counts as complete. */
function noteActiveMaster(engines: WorkspaceEngines, master: MasterPod | undefined, now: number): number {
  if (!master) engines.activeMaster = null;
  else if (engines.activeMaster?.uid !== master.uid) {
    const since = engines.activeMaster === undefined ? Number.NEGATIVE_INFINITY : now;
    engines.activeMaster = { uid: master.uid, since };
  }
  return engines.activeMaster ? Math.max(engines.activeMaster.since + REMOUNT_MS - now, 0) : 0;
}
