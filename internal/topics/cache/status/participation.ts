import type { CacheBackend } from "../../../../api/cache.ts";
import type { ObjectMeta } from "../../../../api/kubernetes.ts";
import { compareText, formatFloat32 } from "./go-text.ts";
import type { StatusPatch } from "./index-status.ts";
import type { Replica } from "./snapshot.ts";

/** `<namespace>/<name>` of the backend that inference-cache's webhook wired the pod to. */
const INJECTED_BY = "inferencecache.io/injected-by";

export type PodMeta = Pick<ObjectMeta, "namespace" | "labels" | "annotations">;

/** What the replicas of one backend add up to. */
export type Usage = Pick<Replica, "prefixCount" | "lastEventAt" | "t2HitTokens" | "t2QueryTokens">;

const UNUSED: Usage = { prefixCount: 0, lastEventAt: undefined, t2HitTokens: 0, t2QueryTokens: 0 };

/** Shares out one namespace's replicas between its backends. A replica whose pod is gone counts for none. */
export function usageByBackend(
  backends: readonly CacheBackend[],
  replicas: readonly Replica[],
  pods: ReadonlyMap<string, PodMeta>,
): Map<CacheBackend, Usage> {
  const byName = backends.toSorted((a, b) => compareText(a.metadata.name, b.metadata.name));
  const usage = new Map(byName.map((backend) => [backend, UNUSED]));
  for (const replica of replicas) {
    const pod = pods.get(replica.replicaId);
    const owner = pod && ownerOf(pod, byName);
    if (owner) usage.set(owner, add(usage.get(owner) ?? UNUSED, replica));
  }
  return usage;
}

/** The hit rate over the replicas' whole lives. It is undefined until tier 2 is queried, so 0 means that all queries miss. */
export function tier2HitRate({ t2HitTokens, t2QueryTokens }: Usage): number | undefined {
  return t2QueryTokens > 0 ? Math.min(Math.max(t2HitTokens / t2QueryTokens, 0), 1) : undefined;
}

/** Undefined if the status is already up to date. */
export function participationPatch(backend: CacheBackend, usage: Usage): StatusPatch | undefined {
  const rate = tier2HitRate(usage);
  const wanted = {
    prefixCount: usage.prefixCount,
    lastEventAt: usage.lastEventAt ?? null,
    t2HitRate: rate === undefined ? null : formatFloat32(rate),
    // inference-cache defines no way to combine the replicas' hit rates, and an invented rate would mislead.
    hitRate: null,
  };
  // A backend that selects nothing has nothing to report, until a pod names it.
  const held: Record<string, unknown> =
    backend.status?.indexParticipation ?? (selectorOf(backend).length > 0 ? {} : { prefixCount: 0 });
  const isCurrent = Object.entries(wanted).every(([field, value]) => (held[field] ?? null) === value);
  return isCurrent ? undefined : { indexParticipation: wanted };
}

/** The pod's annotation decides if it names this namespace, even if that backend is gone. Else the first matching selector does. */
function ownerOf(pod: PodMeta, backends: readonly CacheBackend[]): CacheBackend | undefined {
  const injectedBy = pod.annotations?.[INJECTED_BY];
  const here = `${pod.namespace}/`;
  if (injectedBy?.startsWith(here)) return backends.find(({ metadata }) => here + metadata.name === injectedBy);
  const labels = new Map(Object.entries(pod.labels ?? {}));
  return backends.find((backend) => {
    const selector = selectorOf(backend);
    return selector.length > 0 && selector.every(([label, value]) => (labels.get(label) ?? "") === value);
  });
}

function selectorOf({ spec }: CacheBackend): [label: string, value: string][] {
  return Object.entries(spec?.engineSelector?.matchLabels ?? {});
}

function add(a: Usage, b: Usage): Usage {
  return {
    prefixCount: a.prefixCount + b.prefixCount,
    lastEventAt: (a.lastEventAt ?? "") > (b.lastEventAt ?? "") ? a.lastEventAt : b.lastEventAt,
    t2HitTokens: a.t2HitTokens + b.t2HitTokens,
    t2QueryTokens: a.t2QueryTokens + b.t2QueryTokens,
  };
}
