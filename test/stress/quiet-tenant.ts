import { pause } from "../../internal/async/index.ts";
import { workspaceOf } from "../bench/input.ts";
import type { Cluster } from "./cluster.ts";
import type { Probe } from "./probe.ts";
import type { QuietCalls } from "./probes/quiet.ts";
import { addTenant, contractName, eventName } from "./tenants.ts";

const NAMESPACE = "quiet";
export const QUIET = workspaceOf(NAMESPACE);
export const CHANGE_EVERY_MS = 100;

/** How long the last changes may take before they count as lost. */
const GRACE_MS = 5_000;

export interface QuietReport {
  readonly changes: number;
  /** Changes for which neither that state nor a later one arrived. */
  readonly lost: number;
  readonly slowestMs: number;
  readonly staleReasons: readonly string[];
}

export function addQuietTenant(cluster: Cluster): void {
  addTenant(cluster, { namespace: NAMESPACE, events: 1 });
}

/** Changes the quiet tenant's event at a steady pace. The function that it returns stops that, and reports. */
export function keepChanging(
  cluster: Cluster,
  subscriber: Probe<QuietCalls>,
  signal: AbortSignal,
): () => Promise<QuietReport> {
  const changes: { version: number; at: number }[] = [];
  const timer = setInterval(() => {
    changes.push({ at: Date.now(), version: cluster.putEvent(NAMESPACE, eventName(0), contractName(0)) });
  }, CHANGE_EVERY_MS);
  signal.addEventListener("abort", () => clearInterval(timer));

  return async () => {
    clearInterval(timer);
    const deadline = Date.now() + GRACE_MS;
    while (true) {
      await pause(CHANGE_EVERY_MS);
      const { arrivals, staleReasons } = await subscriber.call("notes");
      // A subscriber may skip states, so a change has arrived once it or a later one has.
      const arrivedAt = changes.map((change) => arrivals.find(({ version }) => version >= change.version)?.at);
      const lost = arrivedAt.filter((at) => at === undefined).length;
      if (lost > 0 && Date.now() < deadline) continue;
      const slowestMs = Math.max(0, ...changes.map(({ at }, index) => (arrivedAt[index] ?? Date.now()) - at));
      return { changes: changes.length, lost, slowestMs, staleReasons };
    }
  };
}
