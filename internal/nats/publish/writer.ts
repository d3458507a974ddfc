import { JetStreamApiError } from "@nats-io/jetstream";
import type { Msg, NatsConnectionImpl } from "@nats-io/transport-node";
import { z } from "zod";
import { checker } from "../../../api/check.ts";
import { ContractBusError } from "../../../api/errors.ts";
import { apiErrorSchema, isJetStreamCode } from "../connection/jetstream-errors.ts";
import { API_TIMEOUT_MS, type Link, permissionViolation } from "../connection/link.ts";
import { listen } from "../connection/requests.ts";
import { utf8 } from "./utf8.ts";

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
  /** The highest sequence known when the write was sent. */
  readonly after: number;
  resolve(sequence: number | undefined): void;
  reject(error: Error): void;
}

export function byteLength(parts: readonly Uint8Array[]): number {
  return parts.reduce((sum, part) => sum + part.length, 0);
}

/** Compare-and-set writes, pipelined through one reply inbox: about three times as fast as a request for each. */
export class Writer {
  readonly #link: Link;
  readonly #signal: AbortSignal;
  readonly #stored: (sequence: number, rewound: boolean) => void;
  readonly #inbox: string;
  readonly #pending = new Map<number, Pending>();
  readonly #waiting = new Set<{ lastId: number; resolve(): void }>();
  #lastId = 0;
  /** The highest stream sequence known to have existed. */
  highest = 0;

  /**
   * `stored` hears of each acknowledgement first; `rewound` if its sequence had been used before.
   * `refused` is told if NATS does not let the writer hear acknowledgements at all.
   */
  constructor(
    link: Link,
    signal: AbortSignal,
    stored: (sequence: number, rewound: boolean) => void,
    refused?: (refusal: Error) => void,
  ) {
    this.#link = link;
    this.#inbox = `${link.newInbox()}.`;
    this.#signal = signal;
    this.#stored = stored;
    listen(link, `${this.#inbox}*`, signal, (reply) => this.#acknowledged(reply), refused);
    link.onRefusal((refusal) => this.#denied(refusal), signal);
    link.onConnectivity(() => this.#expire(0, "the connection to NATS was lost"), signal);
    const timer = setInterval(() => this.#expire(API_TIMEOUT_MS, "JetStream did not acknowledge a write"), 1_000);
    signal.addEventListener("abort", () => {
      clearInterval(timer);
      this.#expire(0, "writing has stopped");
    });
  }

  /** Resolves with the new sequence, or with undefined if the subject's was not `expected` (0 for none). */
  write(subject: string, expected: number | "any", { headers, body }: OutgoingMessage): Promise<number | undefined> {
    return new Promise((resolve, reject) => {
      if (this.#signal.aborted || !this.#link.connected) throw new ContractBusError("the connection to NATS was lost");
      const id = ++this.#lastId;
      const condition = expected === "any" ? "" : `Nats-Expected-Last-Subject-Sequence: ${expected}\r\n`;
      this.#send(subject, this.#inbox + id, condition + headers, body);
      this.#pending.set(id, { subject, sentAt: performance.now(), after: this.highest, resolve, reject });
    });
  }

  /** Resolves once each write sent so far has succeeded or failed. */
  settled(): Promise<void> {
    return new Promise((resolve) => {
      this.#waiting.add({ lastId: this.#lastId, resolve });
      this.#release();
    });
  }

  /** The client's own `publish` takes longer to build the headers and the line than all the rest of a write. */
  #send(subject: string, reply: string, headers: string, body: OutgoingMessage["body"]): void {
    const { info, protocol } = this.#link.connection as NatsConnectionImpl;
    const head = utf8(`NATS/1.0\r\n${headers}\r\n`);
    const size = head.length + byteLength(body);
    // The server would answer by dropping the connection.
    if (info && size > info.max_payload)
      throw new ContractBusError("a message is larger than this server's max_payload");
    protocol.sendCommand(utf8(`HPUB ${subject} ${reply} ${head.length} ${size}\r\n`), head, ...body, CRLF);
  }

  #acknowledged(reply: Msg): void {
    const id = Number(reply.subject.slice(this.#inbox.length));
    const pending = this.#pending.get(id);
    if (!pending) return;
    this.#pending.delete(id);
    const { seq, error } = readAck(reply);
    if (seq && !error) {
      this.highest = Math.max(this.highest, seq);
      this.#stored(seq, seq <= pending.after);
      pending.resolve(seq);
    } else if (isJetStreamCode(error?.err_code, "wrong-sequence")) {
      pending.resolve(undefined);
    } else {
      pending.reject(error ? new JetStreamApiError(error) : new ContractBusError("no stream answered a write"));
    }
    this.#release();
  }

  #denied(refusal: Error): void {
    const subject = permissionViolation(refusal)?.subject;
    const [id, pending] = [...this.#pending].find(([, write]) => write.subject === subject) ?? [];
    if (id === undefined) return;
    this.#pending.delete(id);
    // Each record has a subject of its own, and one fault should read the same for all.
    const cause = `NATS does not permit a publish under ${this.#link.subjects.allState}: see \`contractbus permissions\``;
    pending?.reject(new ContractBusError(cause));
    this.#release();
  }

  #expire(olderThanMs: number, cause: string): void {
    const cutoff = performance.now() - olderThanMs;
    for (const [id, pending] of this.#pending) {
      if (pending.sentAt > cutoff) break;
      this.#pending.delete(id);
      pending.reject(new ContractBusError(cause));
    }
    this.#release();
  }

  #release(): void {
    if (this.#waiting.size === 0) return;
    const oldest = this.#pending.keys().next().value ?? Number.POSITIVE_INFINITY;
    for (const waiter of this.#waiting) if (waiter.lastId < oldest && this.#waiting.delete(waiter)) waiter.resolve();
  }
}

/** The server's "no responders" has no body, and so reads as neither a sequence nor an error. */
function readAck(reply: Msg): ReturnType<typeof checkAck> {
  try {
    return checkAck(reply.json());
  } catch {
    return {};
  }
}
