import type { Cluster } from "./cluster.ts";
import type { Rig } from "./rig.ts";

/** Longer than a lease lasts without a renewal, so a leader that stalls throughout loses it. */
export const LOAD_SECONDS = 8;

/** A finding with its figures, worded so that it reads well whether it passed or not. */
export interface Check {
  readonly text: string;
  readonly passed: boolean;
}

export interface Scenario {
  /** One line, for `--list`. */
  readonly about: string;
  /** Further flags of `contractbus serve`. */
  readonly flags?: readonly string[];
  /** The server's `max_file_store`. */
  readonly storeBytes?: number;
  /** The speed of the link from the leader to NATS, once the load begins. */
  readonly uplinkMegabits?: number;
  /** The load may damage the stream. Its repair begins a new term, but must keep the lease. */
  readonly mayRepair?: boolean;
  /** Fills the cluster before the leader starts. */
  populate(cluster: Cluster): void;
  /** Runs before the quiet tenant's changes begin. */
  prepare?(rig: Rig): Promise<void>;
  /** Makes the load. It yields the checks of its outcome, of which at least one fails unless the load took place. */
  load(rig: Rig): AsyncIterable<Check>;
}

export function check(passed: boolean, text: string): Check {
  return { passed, text };
}

export function count(value: number): string {
  return Math.round(value).toLocaleString("en");
}

export function megabytes(bytes: number): string {
  return `${(bytes / 1e6).toFixed(1)} MB`;
}

export function bytesPerSecond(megabits: number): number {
  return (megabits * 1e6) / 8;
}

/** Counts by kind, the most frequent first: `900 page, 12 invalid`. */
export function breakdown(counts: Readonly<Record<string, number>>): string {
  const kinds = Object.entries(counts).sort(([, a], [, b]) => b - a);
  return kinds.map(([kind, times]) => `${count(times)} ${kind}`).join(", ") || "none";
}
