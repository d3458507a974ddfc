import type { Glob } from "../../api/workspaces.ts";
import { addUntil } from "../async/index.ts";
import type { Health } from "./source.ts";
import type { Logger } from "./telemetry.ts";

const NAMED_WORKSPACES = 10;

/** `bytes` counts each record's JSON, and so a contract once for each of its events. */
export interface Usage {
  readonly records: number;
  readonly bytes: number;
}

export type QuotaLimits = { readonly [Measure in keyof Usage]: number | undefined };

const MEASURES = ["records", "bytes"] as const;

/** Knows which of a source's workspaces have more than they may, in all their topics together. */
export class Quota {
  readonly #limits: QuotaLimits;
  readonly #log: Logger;
  readonly #usages = new Map<string, Map<string, Usage>>();
  readonly #breaches = new Map<string, Health & { readonly detail: string }>();
  readonly #listeners = new Set<(workspace: string) => void>();

  constructor(limits: QuotaLimits, log: Logger) {
    this.#limits = limits;
    this.#log = log;
  }

  /** How many workspaces are past their quota. */
  get breaches(): number {
    return this.#breaches.size;
  }

  /** For operators: the first few workspaces that are past their quota, and how many more there are. */
  get problems(): Record<string, string> {
    const named = [...this.#breaches].slice(0, NAMED_WORKSPACES);
    const more = this.#breaches.size - named.length;
    return {
      ...Object.fromEntries(named.map(([workspace, { detail }]) => [`quota of ${workspace}`, detail])),
      ...(more > 0 && { quota: `${more} more workspaces are past their quota` }),
    };
  }

  /** The health of a workspace that is past its quota, or of the first such workspace that the glob matches. */
  breach(workspace: string | Glob): Health | undefined {
    if (typeof workspace === "string") return this.#breaches.get(workspace);
    for (const [name, breach] of this.#breaches) if (workspace.matches(name)) return breach;
    return undefined;
  }

  usageOf(workspace: string): Usage {
    let [records, bytes] = [0, 0];
    for (const usage of this.#usages.get(workspace)?.values() ?? []) {
      records += usage.records;
      bytes += usage.bytes;
    }
    return { records, bytes };
  }

  /** `listener` is told of each workspace that goes past its quota, or comes back within it. */
  listen(listener: (workspace: string) => void, signal: AbortSignal): void {
    addUntil(signal, this.#listeners, listener);
  }

  /** `usage` is what the topic's records will take once they are flushed. */
  report(topic: string, workspace: string, usage: Usage): void {
    const usages = this.#usages.get(workspace) ?? new Map<string, Usage>();
    if (usage.records > 0) usages.set(topic, usage);
    else usages.delete(topic);
    if (usages.size > 0) this.#usages.set(workspace, usages);
    else this.#usages.delete(workspace);
    this.#review(workspace);
  }

  /** Stops counting a topic that is no longer served. */
  drop(topic: string): void {
    for (const workspace of [...this.#usages.keys()]) this.report(topic, workspace, { records: 0, bytes: 0 });
  }

  #review(workspace: string): void {
    const usage = this.usageOf(workspace);
    const exceeded = MEASURES.find((measure) => usage[measure] > (this.#limits[measure] ?? Number.POSITIVE_INFINITY));
    const detail =
      exceeded &&
      `${JSON.stringify(workspace)} is past its quota of ${this.#limits[exceeded]} ${exceeded}: ` +
        `delete some of its objects, or raise --workspace-max-${exceeded}`;
    if (detail === this.#breaches.get(workspace)?.detail) return;
    if (detail === undefined) {
      this.#breaches.delete(workspace);
      this.#log.info({ workspace, ...usage }, "a workspace is within its quota again");
    } else {
      // Kubernetes too answers Forbidden to a namespace that is past its quota.
      this.#breaches.set(workspace, { ready: false, reason: "forbidden", detail, isQuota: true });
      this.#log.warn({ workspace, ...usage }, "a workspace is past its quota, and is stale until it is within it");
    }
    for (const listener of this.#listeners) listener(workspace);
  }
}
