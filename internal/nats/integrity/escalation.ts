import { type BackoffPolicy, backoffMs } from "../../async/index.ts";
import { DamageError } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { findStream } from "../stream/stream.ts";
import { sweepMark } from "./removals.ts";

/** Damage that is found within this time of the last shows that the last repair did not work. */
const RELAPSE_MS = 600_000;
/** The third repair in a row purges the stream, and the fourth makes it again. Earlier ones only replace the epoch. */
const PURGE_AT = 3;
const REMAKE_AT = 4;
/** The wait after the strongest repair has failed too. It is below RELAPSE_MS, so that waiting does not reset the count. */
const LAST_RESORT_BACKOFF: BackoffPolicy = { initialMs: 10_000, maxMs: 300_000 };
/** A repair that is this late is dropped: the process was not leading, and another may have mended the stream. */
const OVERDUE_MS = 10_000;

/** Makes each repair of a damaged stream stronger than the last, for as long as the damage comes back. */
export class Escalation {
  readonly #link: Link;
  #repairs = 0;
  #foundAt = Number.NEGATIVE_INFINITY;
  #underWay: Promise<void> | undefined;
  /** The damage that waits for the strongest repair to be tried again. */
  #due: { readonly cause: string; readonly at: number } | undefined;

  constructor(link: Link) {
    this.#link = link;
  }

  /** Begins the repair at once, since this process may not lead again until long after another has mended the stream. */
  noteDamage(cause: string): void {
    const now = performance.now();
    this.#repairs = now - this.#foundAt < RELAPSE_MS ? this.#repairs + 1 : 1;
    this.#foundAt = now;
    const relapses = this.#repairs - REMAKE_AT;
    if (relapses > 0) this.#due = { cause, at: now + backoffMs(LAST_RESORT_BACKOFF, relapses) };
    else if (relapses === 0) this.#underWay = this.#remake(cause);
    else if (this.#repairs === PURGE_AT) this.#underWay = this.#purge(cause);
    // `repair` reports the failure.
    this.#underWay?.catch(() => {});
  }

  /** Finishes the repair that is under way or due, if any. Throws while it is too soon to try the strongest again. */
  async repair(): Promise<void> {
    await this.#underWay?.finally(() => (this.#underWay = undefined));
    const due = this.#due;
    if (!due) return;
    if (performance.now() < due.at) {
      throw new DamageError(
        `the stream is damaged again after the bus made it anew (${due.cause}): ` +
          "check NATS's disk and its log, and upgrade nats-server",
      );
    }
    this.#due = undefined;
    if (performance.now() < due.at + OVERDUE_MS) await this.#remake(due.cause);
  }

  async #purge(cause: string): Promise<void> {
    const link = this.#link;
    link.log.warn({ cause }, "repairs did not mend the stream; purging it, to write every record again");
    await link.call(`STREAM.PURGE.${link.subjects.stream}`, {}, sweepMark("repair"));
  }

  /** The new stream keeps the old one's settings, which an operator may have chosen. */
  async #remake(cause: string): Promise<void> {
    const link = this.#link;
    const { streams } = await link.manager;
    const info = await findStream(link);
    if (!info) return;
    link.log.warn({ cause }, "a purge did not mend the stream; deleting it, to make it again");
    await streams.delete(info.config.name);
    await streams.add(info.config);
  }
}
