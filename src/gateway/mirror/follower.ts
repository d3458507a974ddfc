import { GATEWAY_LIMITS } from "../../../api/gateway.ts";
import type { Outlet } from "../http/outlet.ts";
import type { Entry, View } from "./view.ts";

/** About the most that waits in the process for one caller, beside one record. */
const PIECE_LENGTH = 64 * 1024;

export interface Changes {
  readonly entries: readonly Entry[];
  /** The caller's position before them. */
  readonly since: bigint;
  /** What the caller may resume from once it has them all. */
  readonly checkpoint: bigint;
  readonly scope: number;
}

/** How one kind of stream writes its changes. Callers with the same function share its bytes. */
export type Encoding = (changes: Changes) => string;

interface Piece {
  readonly bytes: Uint8Array;
  readonly position: bigint;
}

/** The piece that was made last, by view and encoding. The callers that keep up all need that one. */
const latest = new WeakMap<View, Map<Encoding, Piece & { readonly since: bigint; readonly madeAt: bigint }>>();

interface Following {
  readonly encoding: Encoding;
  /** Called once, when the caller has every change. */
  caughtUp?(): unknown;
  /** Called when nothing has been written for a while. */
  idle(): unknown;
}

/** Writes one view to one caller. It holds a position and no records, so a slow caller skips states and costs no memory. */
export class Follower {
  readonly view: View;
  position: bigint;
  readonly #outlet: Outlet;

  constructor(view: View, outlet: Outlet, position = view.position) {
    this.view = view;
    this.#outlet = outlet;
    this.position = position;
  }

  /** The position, as a number that the caller may resume from. */
  checkpoint(): bigint {
    return this.position === this.view.position ? this.view.checkpoint() : this.position;
  }

  /** Writes the records as of the position, or newer. Returns false if it could not finish. */
  async replay(encode: (entries: readonly Entry[], isFirst: boolean) => string): Promise<boolean> {
    for (let key: string | undefined; !this.#outlet.signal.aborted && this.view.remembers(this.position); ) {
      const { entries, isLast } = fill(this.view.recordsAfter(key, this.position));
      if (entries.length > 0) await this.#outlet.write(encode(entries, key === undefined));
      if (isLast) return !this.#outlet.signal.aborted;
      key = entries.at(-1)?.record.key;
    }
    return false;
  }

  /** Writes the records as the last member of a JSON object, and ends the response. `head` ends with the opening bracket. */
  async list(head: string, item: (entry: Entry) => string): Promise<void> {
    await this.#outlet.write(head);
    const encode = (entries: readonly Entry[], isFirst: boolean): string =>
      (isFirst ? "" : ",") + entries.map(item).join(",");
    if (await this.replay(encode)) this.#outlet.end("]}\n");
    else this.#outlet.cut();
  }

  /**
   * Writes each change until the caller leaves or the view is stale. It gives `expired` if the caller needs a replay. So
   * does one that stays behind for long, since a record that keeps changing would keep moving out of its reach.
   */
  async follow({ encoding, caughtUp, idle }: Following): Promise<"left" | "stale" | "expired"> {
    const [view, outlet] = [this.view, this.#outlet];
    const hasNews = (): boolean => view.state !== "changing" && (view.state !== "synced" || isBehind());
    const isBehind = (): boolean => view.changedAt > this.position || !view.remembers(this.position);
    let [hasCaughtUp, currentAt, writtenAt] = [false, performance.now(), performance.now()];
    while (!outlet.signal.aborted) {
      if (!view.remembers(this.position)) return "expired";
      if (view.state === "stale") return "stale";
      if (view.state === "synced" && isBehind()) {
        if (performance.now() > currentAt + GATEWAY_LIMITS.stalledMs) return "expired";
        const { bytes, position } = this.#nextPiece(encoding);
        this.position = position;
        writtenAt = performance.now();
        if (!isBehind()) currentAt = writtenAt;
        await outlet.write(bytes);
        continue;
      }
      if (view.state === "synced") this.position = view.position;
      const quietMs = performance.now() - writtenAt;
      if (view.state === "synced" && !hasCaughtUp) {
        hasCaughtUp = true;
        await caughtUp?.();
      } else if (quietMs >= GATEWAY_LIMITS.heartbeatMs) {
        writtenAt = performance.now();
        await idle();
      } else {
        const isDue = (): boolean => hasNews() || (!hasCaughtUp && view.state === "synced");
        await view.wakeup.until(isDue, GATEWAY_LIMITS.heartbeatMs - quietMs, outlet.signal);
        currentAt = performance.now();
      }
    }
    return "left";
  }

  #nextPiece(encoding: Encoding): Piece {
    const { view, position: since } = this;
    const pieces = latest.get(view) ?? new Map();
    const made = pieces.get(encoding);
    if (made?.since === since && made.madeAt === view.position) return made;
    const { entries, isLast } = fill(view.changesAfter(since));
    const position = isLast ? view.position : (entries.at(-1)?.version ?? since);
    const checkpoint = isLast ? view.checkpoint() : position;
    const bytes = Buffer.from(entries.length > 0 ? encoding({ entries, since, checkpoint, scope: view.scope }) : "");
    const piece = { bytes, position, since, madeAt: view.position };
    latest.set(view, pieces.set(encoding, piece));
    return piece;
  }
}

function fill(all: Iterable<Entry>): { entries: Entry[]; isLast: boolean } {
  const entries: Entry[] = [];
  let length = 0;
  for (const entry of all) {
    if (length > PIECE_LENGTH) return { entries, isLast: false };
    entries.push(entry);
    length += entry.record.json.length;
  }
  return { entries, isLast: true };
}
