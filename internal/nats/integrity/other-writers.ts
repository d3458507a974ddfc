// A subject filter cannot select a source. So instead of reading each other's messages, the processes that lead tell
// each other which sequences they wrote. Only the bus's own credential may hear the question, or publish to the inbox.
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import type { Link } from "../connection/link.ts";
import { hasBit, REMEMBERED_SEQUENCES, setBit } from "./bitmaps.ts";
import { type Claimant, claimantSchema } from "./reach.ts";
import type { Sequences } from "./sequences.ts";
import type { Unclaimed } from "./unclaimed.ts";

/**
 * What has no answer by then is read. An answer waits for its writer's acknowledgements, which a busy NATS cluster takes
 * half a second over. A status request waits this much longer when another program begins to write.
 */
const PATIENCE_MS = 750;
const MAX_QUESTION_BYTES = 256 * 1024;

const questionSchema = z.object({
  epoch: z.string(),
  sources: z.array(claimantSchema),
  first: z.int().positive(),
  count: z.int().positive().max(REMEMBERED_SEQUENCES),
});

const answerSchema = z.object({
  sources: z.array(claimantSchema),
  /** A bitmap in base64. The lowest bit of its first byte stands for the question's `first`. */
  written: z.string(),
});

/** What this process keeps track of. */
interface Own {
  readonly sources: Claimant[];
  readonly unclaimed: Pick<Unclaimed, "admits">;
  isApartFrom(others: readonly Claimant[]): boolean;
}

/** Asks and answers. An answer counts only if each side finds that the two processes' sources have no subject in common. */
export class OtherWriters {
  readonly #link: Link;
  readonly #epoch: string;
  readonly #sequences: Sequences;
  readonly #own: Own;

  constructor(link: Link, epoch: string, sequences: Sequences, own: Own) {
    this.#link = link;
    this.#epoch = epoch;
    this.#sequences = sequences;
    this.#own = own;
  }

  /**
   * Resolves with the sequence up to which every message from `first` on is our own or cannot concern us, which is at
   * most `last`. It never rejects.
   */
  async accountFor(first: number, last: number): Promise<number> {
    await this.#sequences.writesSettled();
    const bitmaps: Uint8Array[] = [];
    let next = first;
    const isComplete = (): boolean => {
      const isWritten = (bitmap: Uint8Array): boolean => hasBit(bitmap, next - first);
      while (next <= last && (this.#sequences.isOwn(next) || bitmaps.some(isWritten))) next++;
      return next > last;
    };
    if (isComplete() || last - first >= REMEMBERED_SEQUENCES) return next - 1;
    const { connection, subjects } = this.#link;
    const question = { epoch: this.#epoch, sources: this.#own.sources, first, count: last - first + 1 };
    try {
      const options = { strategy: "timer", maxWait: PATIENCE_MS } as const;
      for await (const reply of await connection.requestMany(subjects.written, JSON.stringify(question), options)) {
        const answer = readJson(answerSchema, reply.string());
        if (!answer || !this.#believes(answer.sources)) continue;
        bitmaps.push(Buffer.from(answer.written, "base64"));
        if (isComplete()) break;
      }
    } catch {
      // The messages are read instead, and that reports any trouble with the connection.
    }
    return next - 1;
  }

  /** Undefined if this process vouches for none of the sequences. It overlaps itself, so it never answers its own question. */
  async answer(body: Uint8Array): Promise<z.infer<typeof answerSchema> | undefined> {
    if (body.length > MAX_QUESTION_BYTES) return undefined;
    const question = readJson(questionSchema, Buffer.from(body).toString());
    if (question?.epoch !== this.#epoch) return undefined;
    // A write that has a sequence was sent before the question, though its acknowledgement may still be on its way.
    await this.#sequences.writesSettled();
    if (!this.#own.isApartFrom(question.sources)) return undefined;
    const { first, count } = question;
    let written: Buffer | undefined;
    for (const sequence of this.#sequences.vouchedFor(first, first + count - 1)) {
      written ??= Buffer.alloc(Math.ceil(count / 8));
      setBit(written, sequence - first);
    }
    return written && { sources: this.#own.sources, written: written.toString("base64") };
  }

  #believes(sources: readonly Claimant[]): boolean {
    return this.#own.isApartFrom(sources) && this.#own.unclaimed.admits(sources);
  }
}
