import type { Status } from "../../api/status.ts";
import { deferred } from "../async/index.ts";
import type { FeedStatus } from "./feed.ts";

const STARTING: Status = { type: "stale", reason: "starting" };

interface Slot {
  /** What the feed last said. */
  readonly wanted: FeedStatus;
  /** What the subscriber was last told. */
  told?: Status;
  cancel?: () => void;
}

/** Tells a subscriber of each source's status when it changes: `stale` at once, `synced` after the records before it. */
export class StatusBoard {
  readonly #slots = new Map<string | undefined, Slot>();
  readonly #firstSync = deferred<void>();
  readonly #afterBacklog: (passed: () => void) => () => void;
  readonly #tell: (status: Status) => void;
  #closed = false;

  constructor(afterBacklog: (passed: () => void) => () => void, tell: (status: Status) => void) {
    this.#afterBacklog = afterBacklog;
    this.#tell = tell;
  }

  get synced(): Promise<void> {
    return this.#firstSync.promise;
  }

  /** Sources that do not serve the topic count only if no source does. */
  get overall(): Status {
    const all = [...this.#slots.values()].map(({ told }) => told ?? STARTING);
    const serving = all.filter((status) => status.type === "synced" || status.reason !== "not-served");
    if (serving.length === 0) return all[0] ?? STARTING;
    return serving.find((status) => status.type === "stale") ?? { type: "synced" };
  }

  update(statuses: readonly FeedStatus[]): void {
    const sources = new Set(statuses.map(({ source }) => source));
    const departed = [...this.#slots].filter(([source]) => !sources.has(source));
    for (const [source, slot] of departed) {
      slot.cancel?.();
      this.#slots.delete(source);
    }
    const changed = statuses.flatMap((wanted) => this.#want(wanted) ?? []);
    for (const slot of changed) {
      const { wanted, told } = slot;
      if (wanted.type === "stale") this.#announce(slot, wanted);
      else if (wanted.type === "synced") slot.cancel = this.#afterBacklog(() => this.#announce(slot, wanted));
      else if (told?.type === "synced") this.#announce(slot, { ...wanted, type: "stale", reason: "repairing" });
    }
    // A status that names no source speaks for all of them.
    if (sources.has(undefined)) return;
    for (const [source, slot] of departed) {
      if (source !== undefined) this.#announce(slot, { type: "stale", reason: "not-served", source });
    }
  }

  close(error: Error): void {
    this.#closed = true;
    this.#firstSync.reject(error);
  }

  #want(wanted: FeedStatus): Slot | undefined {
    const before = this.#slots.get(wanted.source);
    if (before && isSame(before.wanted, wanted)) return undefined;
    before?.cancel?.();
    const slot = { wanted, told: before?.told };
    this.#slots.set(wanted.source, slot);
    return slot;
  }

  #announce(slot: Slot, status: Status): void {
    if (this.#closed) return;
    const isNews = !slot.told || !isSame(slot.told, status);
    slot.told = status;
    if (isNews) this.#tell(status);
    const slots = [...this.#slots.values()];
    const isSettled = ({ wanted, told }: Slot): boolean => told === wanted && !isSame(told, STARTING);
    if (slots.every(isSettled) && slots.some(({ told }) => told?.type === "synced")) this.#firstSync.resolve();
  }
}

function isSame(a: FeedStatus, b: FeedStatus): boolean {
  return a.type === "stale" && b.type === "stale" ? a.reason === b.reason && a.detail === b.detail : a.type === b.type;
}
