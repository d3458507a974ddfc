import { isDeepStrictEqual } from "node:util";
import type { CacheTenant } from "../../../../api/cache.ts";
import { compareText, formatTime, quote } from "./go-text.ts";
import type { StatusPatch } from "./index-status.ts";
import type { Snapshot } from "./snapshot.ts";

/** What one snapshot says of one CacheTenant. */
export interface TenantReading {
  readonly indexEntries: number;
  /** `<namespace>/<name>` of the other CacheTenant whose quota is enforced for the same tenantID. */
  readonly shadowedBy: string | undefined;
}

interface Condition {
  readonly type: "Ready" | "QuotaExceeded";
  readonly status: "True" | "False";
  readonly reason: string;
  readonly message: string;
}

/**
 * Needs every CacheTenant, since a tenantID belongs to the first that has a quota, by namespace and then by name.
 * A tenant that the snapshot does not name has 0 entries, which counts as a real reading.
 */
export function tenantReadings(tenants: readonly CacheTenant[], snapshot: Snapshot): Map<CacheTenant, TenantReading> {
  const entries = new Map(snapshot.tenants.map(({ tenantId, indexEntries }) => [tenantId, indexEntries]));
  const owners = new Map<string, CacheTenant>();
  for (const tenant of tenants.toSorted(byNamespaceAndName)) {
    const id = tenantIdOf(tenant);
    if (id !== "" && budgetOf(tenant) !== undefined && !owners.has(id)) owners.set(id, tenant);
  }
  return new Map(
    tenants.map((tenant) => {
      const id = tenantIdOf(tenant);
      const owner = owners.get(id) ?? tenant;
      const shadowedBy = owner === tenant ? undefined : `${owner.metadata.namespace}/${owner.metadata.name}`;
      return [tenant, { indexEntries: entries.get(id) ?? 0, shadowedBy }];
    }),
  );
}

/** Undefined if the status is up to date. A merge patch replaces a whole list, so it repeats other writers' conditions. */
export function tenantPatch(tenant: CacheTenant, reading: TenantReading, now: Date): StatusPatch | undefined {
  const { metadata, status = {} } = tenant;
  const observedGeneration = metadata.generation;
  const conditions = new Map(status.conditions?.map((condition) => [condition.type, condition]));
  for (const condition of conditionsOf(tenant, reading)) {
    const before = conditions.get(condition.type);
    const since = before?.status === condition.status ? before.lastTransitionTime : undefined;
    conditions.set(condition.type, { ...condition, observedGeneration, lastTransitionTime: since ?? formatTime(now) });
  }
  const wanted = { observedGeneration, indexEntries: reading.indexEntries, conditions: [...conditions.values()] };
  return isDeepStrictEqual({ ...status, ...wanted }, status) ? undefined : wanted;
}

function conditionsOf(tenant: CacheTenant, { indexEntries, shadowedBy }: TenantReading): Condition[] {
  if (shadowedBy === undefined) {
    return [
      { type: "Ready", status: "True", reason: "Observed", message: "projected from the latest server snapshot read" },
      { type: "QuotaExceeded", ...quotaCondition(indexEntries, budgetOf(tenant)) },
    ];
  }
  const id = quote(tenantIdOf(tenant));
  const owner = `CacheTenant ${shadowedBy}`;
  return [
    {
      type: "Ready",
      status: "False",
      reason: "DuplicateTenantID",
      message: `spec.tenantID ${id} is also declared by ${owner}, which is the effective owner; this CacheTenant is ignored`,
    },
    {
      type: "QuotaExceeded",
      status: "False",
      reason: "NotEffective",
      message: `not the effective owner of tenantID ${id} (${owner} is)`,
    },
  ];
}

function quotaCondition(entries: number, budget: number | undefined): Omit<Condition, "type"> {
  if (budget === undefined) return { status: "False", reason: "NoQuota", message: "no index-entry quota configured" };
  return entries > budget
    ? { status: "True", reason: "OverEntryBudget", message: `index entries ${entries} exceed budget ${budget}` }
    : { status: "False", reason: "WithinBudget", message: `index entries within budget ${budget}` };
}

function tenantIdOf({ spec }: CacheTenant): string {
  return spec?.tenantID ?? "";
}

function budgetOf({ spec }: CacheTenant): number | undefined {
  return spec?.quota?.maxIndexEntries;
}

function byNamespaceAndName({ metadata: a }: CacheTenant, { metadata: b }: CacheTenant): number {
  return compareText(a.namespace ?? "", b.namespace ?? "") || compareText(a.name, b.name);
}
