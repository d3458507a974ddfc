import { JetStreamApiError } from "@nats-io/jetstream";
import type { Msg } from "@nats-io/transport-node";
import { z } from "zod";
import { checker } from "../../../api/check.ts";
import { ContractBusError, orUndefined } from "../../../api/errors.ts";
import { ByteWindow, every, InFlight } from "../../async/index.ts";
import { apiErrorSchema, isJetStreamCode } from "../connection/jetstream-errors.ts";
import { API_TIMEOUT_MS, type Link, permissionViolation } from "../connection/link.ts";
import { listen } from "../connection/messages.ts";
import { sendRaw } from "../connection/nats-internals.ts";
import type { Sequences } from "../integrity/sequences.ts";

/** Whatever else is sent on the connection waits behind this much: a sixth of a second at 100 Mbit/s. */
export const UNACKNOWLEDGED_BYTES = 2 * 2 ** 20;
const CRLF = Buffer.from("\r\n");

const checkAck = checker(z.object({ seq: z.number().optional(), error: apiErrorSchema }));

export interface OutgoingMessage {
  /** Whole lines, each ending in CRLF. */
  readonly headers: string;
  /** In parts, so that a record's bytes are made once, for its digest and for the wire. */
  readonly body: readonly Uint8Array[];
}

interface Pending {
  readonly subject: string;
  readonly sentAt: number;
  readonly bytes: number;
  resolve(sequence: number | undefined): void;
  reject(error: unknown): void;
}

export function byteLength(parts: readonly Uint8Array[]): number {
  return parts.reduce((sum, part) => sum + part.length, 0);
}

/** Compare-and-set writes, pipelined through one reply inbox: about three times as fast as a request for each. */
export class Writer {
  /** Holds the bytes of the writes that have no acknowledgement yet. Callers wait while it is full. */
  readonly window = new ByteWindow(UNACKNOWLEDGED_BYTES);
  readonly #link: Link;
  readonly #signal: AbortSignal;
  readonly #sequences: Sequences;
  readonly #inbox: string;
  readonly #pending = new InFlight<Pending>();

  /** `refused` is told if NATS does not let the writer hear acknowledgements at all. */
  constructor(link: Link, sequences: Sequences, signal: AbortSignal, refused?: (refusal: Error) => void) {
    this.#link = link;
    this.#inbox = `${link.newInbox()}.`;
    this.#signal = signal;
    this.#sequences = sequences;
    listen(link, `${this.#inbox}*`, signal, (reply) => this.#acknowledged(reply), refused);
    link.onRefusal((refusal) => this.#denied(refusal), signal);
    link.onConnectivity(() => this.#expire(0, "the connection to NATS was lost"), signal);
    void every(1_000, () => this.#expire(API_TIMEOUT_MS, "JetStream did not acknowledge a write"), { signal });
    signal.addEventListener("abort", () => this.#expire(0, "writing has stopped"));
  }

  /** Resolves with the new sequence, or with undefined if the subject's was not `expected` (0 for none). */
  write(subject: string, expected: number | "any", { headers, body }: OutgoingMessage): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      if (this.#signal.aborted || !this.#link.connected) throw new ContractBusError("the connection to NATS was lost");
      const condition = expected === "any" ? "" : `Nats-Expected-Last-Subject-Sequence: ${expected}\r\n`;
      const id = this.#sequences.beginWrite();
      const bytes = headers.length + byteLength(body);
      this.#pending.add(id, { subject, sentAt: performance.now(), bytes, resolve, reject });
      this.window.take(bytes);
      try {
        this.#send(subject, this.#inbox + id, condition + headers, body);
      } catch (error) {
        this.#end(id)?.reject(error);
      }
    });
  }

  /** The client's own `publish` takes longer to build the headers and the line than all the rest of a write. */
  #send(subject: string, reply: string, headers: string, body: OutgoingMessage["body"]): void {
    const { connection } = this.#link;
    const { info } = connection;
    const head = `NATS/1.0\r\n${headers}\r\n`;
    const headBytes = Buffer.byteLength(head);
    const size = headBytes + byteLength(body);
    // The server would answer by dropping the connection.
    if (info && size > info.max_payload)
      throw new ContractBusError("a message is larger than this server's max_payload");
    sendRaw(connection, Buffer.from(`HPUB ${subject} ${reply} ${headBytes} ${size}\r\n${head}`), ...body, CRLF);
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
