import { ClosedError } from "../../../../api/errors.ts";
import type { Status } from "../../../../api/status.ts";
import { checkEngineCallbacks, checkRegistryOptions } from "../../../reader/options.ts";
import {
  type ListOptions,
  type Subscribe,
  syncedSubscription,
  type TopicReader,
  topicReader,
} from "../../../reader/topic-reader.ts";
import { Filter } from "../../../runtime/filter.ts";
import type { Observer } from "../../../runtime/subscription.ts";
import type { Logger } from "../../../runtime/telemetry.ts";
import {
  CallbackRunner,
  type EngineCallbacks,
  type EngineSubscription,
  type MooncakeMaster,
  type VllmPod,
} from "./callbacks.ts";
import { EngineTable, MASTER_SLOT } from "./table.ts";

export interface EnginesSnapshot {
  readonly workspace: string;
  /** Rises with each change. It cannot be compared with another registry's version. */
  readonly version: number;
  /** The current time while the registry is synced. Otherwise, the time at which it became stale. */
  readonly refreshedAt: Date;
  /** By pod IP. */
  readonly vllmPods: ReadonlyMap<string, VllmPod>;
  readonly master: MooncakeMaster | undefined;
}

/** One workspace's engines, kept current. Look-ups cost no request, and still answer while the registry is stale. */
export interface EngineRegistry {
  readonly status: Status;
  snapshot(): EnginesSnapshot;
  pod(podIP: string): VllmPod | undefined;
  /** Undefined unless the pod is known and resolved. */
  transportEndpoint(podIP: string): string | undefined;
  /** Calls back for each engine that exists, and then for every change, once the registry has applied that change. */
  observe(callbacks: EngineCallbacks): EngineSubscription;
  close(): Promise<void>;
}

interface RegistryOptions extends Omit<ListOptions, "contract"> {
  onStatus?(status: Status): void;
}

export interface EnginesReader extends TopicReader<"engines"> {
  /** Resolves once the engines are known, and throws a StaleError as `list` does. `signal` closes the registry. */
  registry(options?: RegistryOptions): Promise<EngineRegistry>;
}

export function enginesReader(subscribe: Subscribe, workspace: string, log: Logger): EnginesReader {
  return {
    ...topicReader(subscribe, workspace, "engines"),
    registry: (options = {}) => openRegistry(subscribe, workspace, options, log),
  };
}

async function openRegistry(
  subscribe: Subscribe,
  workspace: string,
  options: RegistryOptions,
  log: Logger,
): Promise<EngineRegistry> {
  checkRegistryOptions(options);
  const table = new EngineTable();
  const runners = new Set<CallbackRunner>();
  let version = 0;
  let staleSince: number | undefined;

  const observer: Observer<"engines"> = (change) => {
    version++;
    const slots = table.apply(change);
    for (const runner of runners) runner.changed(slots);
  };
  const selector = { topic: "engines", workspace, filter: Filter.parse("engines", options) } as const;
  const subscription = await syncedSubscription(subscribe, selector, observer as Observer, {
    timeoutMs: options.timeoutMs,
    signal: options.signal,
    onStatus(status) {
      staleSince = status.type === "synced" ? undefined : (staleSince ?? Date.now());
      return options.onStatus?.(status);
    },
  });
  const closeRunners = (): Promise<unknown> => Promise.all([...runners].map((runner) => runner.close()));
  subscription.signal.addEventListener("abort", () => {
    staleSince ??= Date.now();
    void closeRunners();
  });

  const refreshedAt = (): Date => new Date(staleSince ?? Date.now());
  const seen = <Held>(held: Held | undefined, lastSeenAt = refreshedAt()) => held && { ...held, lastSeenAt };
  const engines = { pod: (podIP: string) => seen(table.pod(podIP)), master: () => seen(table.master) };
  return {
    get status() {
      return subscription.status;
    },
    snapshot() {
      const at = refreshedAt();
      const pods = [...table.podIPs()].flatMap((podIP) => seen(table.pod(podIP), at) ?? []);
      const vllmPods = new Map(pods.map((pod) => [pod.podIP, pod]));
      return { workspace, version, refreshedAt: at, vllmPods, master: seen(table.master, at) };
    },
    pod: engines.pod,
    transportEndpoint(podIP) {
      const mooncake = table.pod(podIP)?.mooncake;
      return mooncake?.resolved ? mooncake.transportEndpoint : undefined;
    },
    observe(callbacks) {
      checkEngineCallbacks(callbacks);
      if (subscription.signal.aborted) throw new ClosedError("the registry is closed");
      const runner = new CallbackRunner(engines, [...table.podIPs(), MASTER_SLOT], callbacks, log);
      runners.add(runner);
      return { synced: runner.synced, close: () => runner.close().then(() => void runners.delete(runner)) };
    },
    async close() {
      await Promise.all([subscription.close(), closeRunners()]);
    },
  };
}
