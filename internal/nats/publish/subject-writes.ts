import { JetStreamApiError } from "@nats-io/jetstream";
import type { Address } from "../../../api/addresses.ts";
import { ContractBusError } from "../../../api/errors.ts";
import type { Link } from "../connection/link.ts";
import type { Audit } from "../integrity/audit.ts";
import { FOREIGN_DIGEST, type Ledger, type StoredMessage, storedBytes } from "../integrity/ledger.ts";
import type { Content, Encoder } from "./encoder.ts";
import type { Eviction } from "./eviction.ts";
import type { Writer } from "./writer.ts";

/** A cluster refuses a write while another write to the subject is under way, but not for as long as so many retries take. */
const MAX_UNEXPLAINED_CONFLICTS = 6;

/** Another writer stored a message on the subject first. */
export class ConflictError extends ContractBusError {}

/** What it takes to write one source's messages. */
export interface WriteContext {
  readonly link: Link;
  readonly ledger: Ledger;
  readonly encoder: Encoder;
  readonly writer: Writer;
  /** Asked before each write. */
  isLeading(): boolean;
}

export interface AuditedContext extends WriteContext {
  readonly audit: Pick<Audit, "stream" | "damaged">;
  readonly eviction: Eviction;
}

/** Writes each message on the condition that its subject holds what the ledger says, and keeps the ledger true. */
export class SubjectWrites {
  readonly #context: AuditedContext;
  /** By subject: how often in a row a write was refused though nobody else had written there. */
  readonly #unexplainedConflicts = new Map<string, number>();

  constructor(context: AuditedContext) {
    this.#context = context;
  }

  /**
   * `before` is the ledger's message of that subject. Rejects with a ConflictError once the ledger has what is there instead.
   * It is no async function, since one would keep the content's text in memory until the acknowledgement.
   */
  write(address: Address, before: StoredMessage | undefined, content: Content): Promise<StoredMessage> {
    const { link, ledger, audit, writer, encoder, eviction, isLeading } = this.#context;
    if (!isLeading()) throw new ContractBusError("the lease was not renewed in time");
    const { digest, uid } = content;
    const expected = before?.sequence ?? 0;
    const bytes = storedBytes(content.bytes);
    // A gone may always replace a record, since that is how room comes back.
    if (!content.gone || expected === 0) eviction.checkGrowth(ledger, address.workspace, bytes - (before?.bytes ?? 0));
    const subject = link.subjects.state(address);
    // On nats-server 2.10 each node checks the condition against its own copy. A node with a revived record
    // would refuse the write that the others take, and store nothing right from then on.
    const mayBeRevived = audit.stream.isReplicated && before?.sequence === 0;
    const isSent = link.connected;
    return writer.write(subject, mayBeRevived ? "any" : expected, encoder.message(content)).then(
      (sequence) => {
        if (sequence === undefined) return this.#refused(address, subject, expected, uid);
        if (this.#unexplainedConflicts.size > 0) this.#unexplainedConflicts.delete(subject);
        return ledger.put(address, sequence, digest, uid, Date.now(), bytes);
      },
      (error: unknown) => {
        if (before && isSent && !(error instanceof JetStreamApiError)) before.unacknowledgedUid = uid;
        throw error;
      },
    );
  }

  async #refused(address: Address, subject: string, expected: number, uid: string): Promise<never> {
    const { link, ledger, audit } = this.#context;
    const { streams } = await link.manager;
    const stored = await streams.getMessage(link.subjects.stream, { last_by_subj: subject });
    const conflicts = (stored?.seq ?? 0) === expected ? (this.#unexplainedConflicts.get(subject) ?? 0) + 1 : 0;
    this.#unexplainedConflicts.set(subject, conflicts);
    if (conflicts > MAX_UNEXPLAINED_CONFLICTS) audit.damaged("the stream refuses a write for no reason");
    if ((stored?.seq ?? 0) < expected) {
      const hidden = await streams.getMessage(link.subjects.stream, { seq: expected });
      if (hidden?.subject === subject) audit.damaged("the stream holds a message that it cannot find by its subject");
    }
    const known = ledger.find(address);
    if (known && known.sequence > (stored?.seq ?? 0)) {
      if (known.digest !== FOREIGN_DIGEST) audit.damaged("messages are missing from the stream");
      ledger.remove(known);
    }
    // On a subject that the ledger lacks, what came first may be our own earlier attempt, which a cluster has yet to show.
    const foreign = ledger.put(address, stored?.seq ?? 0, FOREIGN_DIGEST, known?.uid || uid, Date.now());
    if (known?.unacknowledgedUid) foreign.unacknowledgedUid = known.unacknowledgedUid;
    throw new ConflictError("another wrote to the subject");
  }
}
