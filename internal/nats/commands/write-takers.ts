// Every leader hears every write, so NATS cannot tell a writer that its own source has no leader. The other
// leaders tell it.
import { RequestError } from "@nats-io/transport-node";
import { pause, sharedRun } from "../../async/index.ts";
import type { Link } from "../connection/link.ts";
import { answerRequests } from "../requests/answer.ts";
import { sourceLane } from "../requests/lanes.ts";
import { WRITE_REQUESTS } from "../requests/limits.ts";

/** A leader that took a write just before it stepped down has this long to answer first. It also paces the asking. */
const GRACE_MS = 500;
const TIMEOUT_MS = 1_000;

/** Learns which sources have a leader that takes writes. */
export class WriteTakers {
  readonly #link: Link;
  readonly #signal: AbortSignal;
  readonly #questions = new Map<string, () => Promise<boolean>>();

  /** Says that this process takes the writes of `ownSource`, until `signal` aborts. */
  constructor(link: Link, ownSource: string, signal: AbortSignal) {
    this.#link = link;
    this.#signal = signal;
    const answerer = { limits: WRITE_REQUESTS, laneOf: sourceLane(ownSource), answer: () => ({ body: {} }) };
    answerRequests(link, link.subjects.sourceWrites(ownSource), signal, answerer);
  }

  /** True only if NATS says that nobody listens for the source. A leader that is merely slow may yet do the write. */
  isLeaderless(source: string): Promise<boolean> {
    const ask = this.#questions.get(source) ?? sharedRun(() => this.#ask(source));
    this.#questions.set(source, ask);
    return ask();
  }

  async #ask(source: string): Promise<boolean> {
    const { connection, subjects } = this.#link;
    const isAbsent = await connection.request(subjects.sourceWrites(source), "", { timeout: TIMEOUT_MS }).then(
      () => false,
      (error) => error instanceof RequestError && error.isNoResponders(),
    );
    await pause(GRACE_MS, this.#signal);
    return isAbsent;
  }
}
