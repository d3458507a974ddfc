import { CACHE_BACKENDS, CACHE_INDICES, CACHE_TENANTS } from "../../api/cache.ts";
import type { Resource } from "../../api/kubernetes.ts";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import type { KindName } from "../../internal/kinds/kind-name.ts";
import { resourceName } from "../../internal/kube/paths.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { snapshotUrlOf } from "../../internal/topics/cache/options.ts";
import { declaredProjections } from "../../internal/topics/declared/projection.ts";
import { PODS } from "../../internal/topics/pods.ts";
import { projectionsOf } from "../server/topics.ts";
import type { BusOptions } from "../settings/options.ts";

/** What the bus does with one kind of object. */
export interface Need {
  readonly resource: Resource;
  /** Set if only declared topics read it. Discovery then decides the resource. */
  readonly kind: KindName | undefined;
  /** A join reads it, so a source that is limited to some namespaces reads it even if it is cluster-scoped. */
  readonly isInherited: boolean;
  /** Nothing but such joins reads it. */
  readonly isOnlyInherited: boolean;
  readonly verbs: readonly string[];
  /** Verbs on its `status` subresource. */
  readonly statusVerbs: readonly string[];
  /** The bus works without the kind's CRD. */
  readonly optional: boolean;
  /** If the kind is cluster-scoped, a source that is limited to some namespaces works without it. */
  readonly standalone: boolean;
}

const FOLLOW = ["list", "watch"];

/** Returns a need for each kind that the bus reads or writes on a source, or on any, given these options. */
export function needsOf(options: BusOptions, source?: string): Need[] {
  const needs = new Map<string, Need>();
  const add = (resource: Resource, verbs: string[], more: Partial<Need> = {}): void => {
    const { statusVerbs = [], optional = false, standalone = false, kind, isInherited = false } = more;
    const known = needs.get(resourceName(resource));
    needs.set(resourceName(resource), {
      resource: known && kind ? known.resource : resource,
      kind: known && kind ? known.kind : kind,
      isInherited: isInherited || (known?.isInherited ?? false),
      isOnlyInherited: isInherited && (known?.isOnlyInherited ?? true),
      verbs: [...new Set([...(known?.verbs ?? []), ...verbs])],
      statusVerbs: [...(known?.statusVerbs ?? []), ...statusVerbs],
      optional: optional && (known?.optional ?? true),
      standalone: standalone && (known?.standalone ?? true),
    });
  };

  for (const { inputs } of [...projectionsOf(options, new Telemetry()), ...declaredProjections(options)]) {
    for (const { from, optional, standalone } of Object.values(inputs)) {
      if (typeof from === "function") continue;
      add(from.resource, FOLLOW, { optional, standalone, kind: from.kind, isInherited: from.isInherited });
    }
  }
  const statusVerbs = ["patch"];
  if (options.allowWrites) add(CONTRACT_EVENTS, ["get", "create", "patch", "delete"], { statusVerbs });
  if (source === undefined ? options.cacheSnapshotUrls?.length : snapshotUrlOf(options, source) !== undefined) {
    add(CACHE_INDICES, ["get", "create"], { statusVerbs, standalone: true });
    add(CACHE_BACKENDS, ["get", ...FOLLOW], { statusVerbs });
    add(CACHE_TENANTS, ["get", ...FOLLOW], { statusVerbs, optional: true });
    add(PODS, ["get"]);
  }
  return [...needs.values()];
}
