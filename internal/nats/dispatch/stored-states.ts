import { type Address, type Departure, keyOf, recordId } from "../../../api/addresses.ts";
import { isGoneDigest, MOVED_DIGEST } from "../../../api/messages.ts";
import { Glob } from "../../../api/workspaces.ts";
import { eachInSlices } from "../../async/index.ts";
import { type Selector, selectsWorkspace } from "../../runtime/feed.ts";
import { selects } from "../../runtime/selection.ts";
import { Shard } from "../../runtime/shard.ts";
import type { Usage } from "../../runtime/work/usage.ts";
import type { StoredState } from "../../runtime/work/work-queue.ts";
import type { Ledger, StoredMessage } from "../integrity/ledger.ts";
import type { Term } from "../publish/term.ts";

type Vouching = Pick<Term, "ledger" | "vouchesForGones">;

/** For all the filtered groups of one workspace together. */
export const MAX_MATCHED_KEYS = 1_000_000;

/**
 * The newest state of each record that a group selects. It goes by the ledger, and never by a delivery's body, so a
 * group is given nothing that a deposed leader or another program has written.
 */
export class StoredStates {
  readonly #term: Vouching;
  readonly #ledger: Ledger;
  readonly #selector: Selector;
  readonly #shard: Shard | undefined;
  readonly #usage: Usage;
  /** With `labels` or `fields`: the records that the group may have been given, and so is told the gone of. Undefined stands for all. */
  #matched: Set<string> | undefined;

  constructor(term: Vouching, selector: Selector, usage: Usage) {
    const { shard } = selector.filter?.options ?? {};
    this.#term = term;
    this.#ledger = term.ledger;
    this.#selector = selector;
    this.#shard = shard === undefined ? undefined : Shard.parse(shard);
    this.#usage = usage;
  }

  /**
   * Works out which records the group may have been given. `finished` is the sequence up to which it has finished every
   * message, or undefined if it has been given none. What a later message has replaced is not known, and may have matched.
   */
  async load(finished: number | undefined, signal: AbortSignal): Promise<void> {
    this.close();
    const { labels, fields } = this.#selector.filter?.options ?? {};
    if (labels === undefined && fields === undefined) return;
    this.#matched = new Set();
    if (finished === undefined) return;
    const note = (stored: StoredMessage): void => {
      const { record, sequence, digest } = stored;
      if (sequence > finished || (record ? selects(this.#selector, record) : !isGoneDigest(digest)))
        this.#match(keyOf(stored));
    };
    await eachInSlices(messagesOf(this.#ledger, this.#selector), note, signal);
  }

  close(): void {
    this.#usage.add("matched", -(this.#matched?.size ?? 0));
    this.#matched = undefined;
  }

  /** `unselected` if the group needs to hear nothing of the record. Undefined while the leader does not vouch for it. */
  latest(address: Address): StoredState | "unselected" | undefined {
    const selector = this.#selector;
    const key = keyOf(address);
    if (!isAddressed(selector, address) || this.#shard?.matches(key) === false) return "unselected";
    const messages = this.#ledger.messages(address.topic, address.workspace, recordId(address));
    const newest = newestOf(messages);
    const stored = selector.category === undefined ? newest : this.#ledger.find(address);
    if (!stored || !(stored.record || isGoneDigest(stored.digest))) return undefined;
    const { sequence, storedAt, record, workspace, topic, category, name, uid, digest } = stored;
    if (!record && !this.#term.vouchesForGones(topic, workspace)) return undefined;
    if (record && selects(selector, record)) {
      this.#match(key);
      return { sequence, storedAt, content: record };
    }
    if (this.#matched?.has(key) === false) return "unselected";
    const movedTo = digest === MOVED_DIGEST ? newest?.category : undefined;
    const departure: Departure | undefined = record ? "unmatched" : movedTo ? { movedToCategory: movedTo } : undefined;
    const { traceparent } = record ?? stored;
    return {
      sequence,
      storedAt,
      content: { gone: true, key, workspace, topic, category, name, uid, departure, traceparent },
    };
  }

  /** The group has finished with the message. If that was the record's gone, it needs to hear no further gone. */
  finished(address: Address, sequence: number): void {
    const state = this.#matched && this.latest(address);
    if (typeof state !== "object" || state.sequence !== sequence || !("gone" in state.content)) return;
    if (this.#matched?.delete(state.content.key)) this.#usage.add("matched", -1);
  }

  #match(key: string): void {
    if (!this.#matched || this.#matched.has(key)) return;
    this.#matched.add(key);
    this.#usage.add("matched", 1);
    if (this.#usage.totals.matched > MAX_MATCHED_KEYS) this.close();
  }
}

/** Every message on a subject that the selector picks. */
export function* messagesOf(ledger: Ledger, selector: Selector): Iterable<StoredMessage> {
  const { workspace, topic, name } = selector;
  const workspaces = workspace instanceof Glob ? [...ledger.workspaces(topic)] : [workspace];
  for (const each of workspaces) {
    if (!selectsWorkspace(selector, each)) continue;
    for (const id of name === undefined ? ledger.ids(topic, each) : ledger.idsNamed(topic, name)) {
      for (const stored of ledger.messages(topic, each, id)) if (isAddressed(selector, stored)) yield stored;
    }
  }
}

/** Whether the selector picks the subject, whatever the record on it says. */
export function isAddressed(selector: Selector, { workspace, category, name }: Address): boolean {
  const isNamed = (selector.category ?? category) === category && (selector.name ?? name) === name;
  return isNamed && selectsWorkspace(selector, workspace);
}

/** A move's gone is no state of the record, which lives on under another subject. */
function newestOf(messages: readonly StoredMessage[]): StoredMessage | undefined {
  let newest: StoredMessage | undefined;
  for (const stored of messages)
    if (stored.digest !== MOVED_DIGEST && stored.sequence >= (newest?.sequence ?? 0)) newest = stored;
  return newest;
}
