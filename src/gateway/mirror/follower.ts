import { GATEWAY_LIMITS } from "../../../api/gateway.ts";
import { deferred, listenForAbort } from "../../../internal/async/index.ts";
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
  /** What to write once the caller first has every change. */
  caughtUp?(): string;
  /** What to write when there has been nothing else for a while. */
  idle(): string;
}

/** `expired`: the caller needs a replay. */
type End = "left" | "stale" | "expired";

/** Writes one view to one caller. It holds a position and no records, so a slow caller skips states and costs no memory. */
export class Follower {
  readonly view: View;
  position: bigint;
  readonly #outlet: Outlet;
  #behindSince: number | undefined;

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

  /** Writes each change until the caller leaves or the view is stale. A caller that keeps up costs no promise and no timer for it. */
  follow({ encoding, caughtUp, idle }: Following): Promise<End> {
    const [view, outlet] = [this.view, this.#outlet];
    const ended = deferred<End>();
    let [isBlocked, isIdle, whenCaughtUp] = [false, true, caughtUp];
    const write = (piece: string | Uint8Array): void => {
      const drained = outlet.write(piece);
      isBlocked = drained !== undefined;
      void drained?.then(() => {
        isBlocked = false;
        advance();
      });
    };
    const writeWhatIsDue = (): void => {
      while (!isBlocked && view.state === "synced" && view.changedAt > this.position && !this.#end()) {
        const { bytes, position } = this.#nextPiece(encoding);
        this.position = position;
        this.#behindSince = view.changedAt > position ? (this.#behindSince ?? performance.now()) : undefined;
        isIdle = false;
        write(bytes);
      }
      const end = isBlocked ? undefined : this.#end();
      if (end) stop(end);
      if (end || isBlocked || view.state !== "synced") return;
      this.position = view.position;
      if (whenCaughtUp) write(whenCaughtUp());
      whenCaughtUp = undefined;
    };
    const advance = (): void => {
      try {
        if (view.listeners.has(advance)) writeWhatIsDue();
      } catch (error) {
        ended.reject(error);
        stop("left");
      }
    };
    const heartbeat = setInterval(() => {
      if (isIdle && !isBlocked) write(idle());
      isIdle = true;
    }, GATEWAY_LIMITS.heartbeatMs);
    const stopListening = listenForAbort(outlet.signal, advance);
    const stop = (end: End): void => {
      clearInterval(heartbeat);
      stopListening();
      view.listeners.delete(advance);
      ended.resolve(end);
    };
    view.listeners.add(advance);
    advance();
    return ended.promise;
  }

  /** A caller that stays behind for long needs a replay too, since a record that keeps changing keeps out of its reach. */
  #end(): End | undefined {
    const isLate = this.#behindSince !== undefined && performance.now() > this.#behindSince + GATEWAY_LIMITS.stalledMs;
    if (this.#outlet.signal.aborted) return "left";
    if (isLate || !this.view.remembers(this.position)) return "expired";
    return this.view.state === "stale" ? "stale" : undefined;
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
