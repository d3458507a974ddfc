import { JetStreamApiError } from "@nats-io/jetstream";
import type { Msg } from "@nats-io/transport-node";
import { z } from "zod";
import { checker } from "../../../api/check.ts";
import { ContractBusError, orUndefined } from "../../../api/errors.ts";
import { ByteWindow, every, InFlight } from "../../async/index.ts";
import { apiErrorSchema, isJetStreamCode } from "../connection/jetstream-errors.ts";
import { API_TIMEOUT_MS, type Link, permissionViolation } from "../connection/link.ts";
import { listen } from "../connection/messages.ts";
import type { Sequences } from "../integrity/sequences.ts";
import { SendBuffer } from "./send-buffer.ts";

/** Whatever else is sent on the connection waits behind this much: a sixth of a second at 100 Mbit/s. */
export const UNACKNOWLEDGED_BYTES = 2 * 2 ** 20;
/** More than a message's first line takes beside its subject and its inbox. */
const LINE_BYTES = 64;

const checkAck = checker(z.object({ seq: z.number().optional(), error: apiErrorSchema }));

export interface OutgoingMessage {
  /** Whole lines of ASCII, each ending in CRLF. */
  readonly headers: string;
  /** In parts, so that a record's text is not copied to be joined. */
  readonly body: readonly [opening: string, data: string, closing: string];
  readonly bodyBytes: number;
}

interface Pending {
  readonly subject: string;
  readonly sentAt: number;
  readonly bytes: number;
  resolve(sequence: number | undefined): void;
  reject(error: unknown): void;
}

/** Compare-and-set writes, pipelined through one reply inbox: about three times as fast as a request for each. */
export class Writer {
  /** Holds the bytes of the writes that have no acknowledgement yet. Callers wait while it is full. */
  readonly window = new ByteWindow(UNACKNOWLEDGED_BYTES);
  readonly #link: Link;
  readonly #signal: AbortSignal;
  readonly #sequences: Sequences;
  readonly #inbox: string;
  readonly #inboxBytes: number;
  readonly #unsent: SendBuffer;
  readonly #pending = new InFlight<Pending>();

  /** `refused` is told if NATS does not let the writer hear acknowledgements at all. */
  constructor(link: Link, sequences: Sequences, signal: AbortSignal, refused?: (refusal: Error) => void) {
    this.#link = link;
    this.#inbox = `${link.newInbox()}.`;
    this.#inboxBytes = Buffer.byteLength(this.#inbox);
    this.#unsent = new SendBuffer(link.connection);
    this.#signal = signal;
    this.#sequences = sequences;
    listen(link, `${this.#inbox}*`, signal, (reply) => this.#acknowledged(reply), refused);
    link.onRefusal((refusal) => this.#denied(refusal), signal);
    link.onConnectivity(() => this.#expire(0, "the connection to NATS was lost"), signal);
    void every(1_000, () => this.#expire(API_TIMEOUT_MS, "JetStream did not acknowledge a write"), { signal });
    signal.addEventListener("abort", () => this.#expire(0, "writing has stopped"));
  }

  /** Resolves with the new sequence, or with undefined if the subject's was not `expected` (0 for none). */
  write(subject: string, expected: number | "any", message: OutgoingMessage): Promise<number | undefined> {
    const { connected, connection } = this.#link;
    if (this.#signal.aborted || !connected)
      return Promise.reject(new ContractBusError("the connection to NATS was lost"));
    const { headers, body, bodyBytes } = message;
    const condition = expected === "any" ? "" : `Nats-Expected-Last-Subject-Sequence: ${expected}\r\n`;
    const head = `NATS/1.0\r\n${condition}${headers}\r\n`;
    const bytes = head.length + bodyBytes;
    // The server would answer by dropping the connection.
    if (connection.info && bytes > connection.info.max_payload)
      return Promise.reject(new ContractBusError("a message is larger than this server's max_payload"));

    const id = this.#sequences.beginWrite();
    // The client's own `publish` takes longer to build the headers and the line than all the rest of a write.
    const line = `HPUB ${subject} ${this.#inbox}${id} ${head.length} ${bytes}\r\n`;
    this.#unsent.add(
      [line + head + body[0], body[1], `${body[2]}\r\n`],
      subject.length + this.#inboxBytes + LINE_BYTES + bytes,
    );
    this.window.take(bytes);
    return new Promise((resolve, reject) => {
      this.#pending.add(id, { subject, sentAt: performance.now(), bytes, resolve, reject });
    });
  }

  #acknowledged(reply: Msg): void {
    // The server's "no responders" has no body, and so reads as neither a sequence nor an error.
    const { seq, error } = orUndefined(() => checkAck(reply.json())) ?? {};
    const stored = seq && !error ? seq : undefined;
    const pending = this.#end(Number(reply.subject.slice(this.#inbox.length)), stored);
    if (stored !== undefined || isJetStreamCode(error?.err_code, "wrong-sequence")) pending?.resolve(stored);
    else pending?.reject(error ? new JetStreamApiError(error) : new ContractBusError("no stream answered a write"));
  }

  #denied(refusal: Error): void {
    const subject = permissionViolation(refusal)?.subject;
    const [id] = [...this.#pending].find(([, write]) => write.subject === subject) ?? [];
    // The message leaves out the record's subject, so that one fault reads the same for all records.
    const cause = `NATS does not permit a publish under ${this.#link.subjects.allState}: see \`contractbus permissions\``;
    if (id !== undefined) this.#end(id)?.reject(new ContractBusError(cause));
  }

  #expire(olderThanMs: number, cause: string): void {
    const cutoff = performance.now() - olderThanMs;
    for (const [id, { sentAt }] of this.#pending) {
      if (sentAt > cutoff) break;
      this.#end(id)?.reject(new ContractBusError(cause));
    }
  }

  /** Returns the write, unless it has ended already. */
  #end(id: number, sequence?: number): Pending | undefined {
    const pending = this.#pending.take(id);
    if (!pending) return undefined;
    this.#sequences.endWrite(id, sequence);
    this.window.release(pending.bytes);
    return pending;
  }
}
