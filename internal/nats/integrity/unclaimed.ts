import type { Address } from "../../../api/addresses.ts";
import { isGoneDigest, MESSAGE_HEADERS } from "../../../api/messages.ts";
import { encodeToken } from "../../../api/subjects.ts";
import { type Claim, claimCovers } from "../../../api/workspaces.ts";
import type { LeaseRecord } from "../election/lease-bucket.ts";
import { Ledger, type SeenMessage } from "./ledger.ts";
import type { Claimant } from "./reach.ts";

/**
 * The messages that belong to none of the bus's sources: the gones of a source that was forgotten, the records of one
 * whose lease was lost, and whatever another program stored. No leader would otherwise sweep or report them.
 */
export class Unclaimed {
  readonly ledger = new Ledger({ name: "", owns: () => false });
  /** By the source's name, as a token. */
  #claims = new Map<string, Claim>();

  /** Says whether a source has given up a claim. The messages in that claim were ignored so far, and need a scan. */
  setSources(sources: readonly LeaseRecord[]): boolean {
    const before = this.#claims;
    this.#claims = new Map(sources.map(({ source, claim }) => [encodeToken(source), claim]));
    for (const stored of [...this.ledger.all()]) if (this.isClaimed(stored.workspace)) this.ledger.remove(stored);
    return [...before].some(([source, claim]) => JSON.stringify(this.#claims.get(source)) !== JSON.stringify(claim));
  }

  /**
   * Whether the messages that another process wrote for these sources may go unread. If so, the sources count as the
   * bus's, so that a scan follows if the next list lacks one.
   */
  admits(sources: readonly Claimant[]): boolean {
    // Any record here could be in a kcp workspace that goes by its id, and have been replaced.
    if (this.ledger.records.size > 0 && sources.some(({ claim }) => claim.kind === "kcp")) return false;
    for (const { name, claim } of sources) {
      if (!this.#claims.has(encodeToken(name))) this.#claims.set(encodeToken(name), claim);
    }
    return true;
  }

  see(address: Address, { headers, sequence, storedAt }: SeenMessage): void {
    if (this.isClaimed(address.workspace)) return;
    // A kcp workspace that goes by its id lies outside its source's claim.
    if (this.#claims.has(headers?.get(MESSAGE_HEADERS.source) ?? "")) {
      const replaced = this.ledger.find(address);
      if (replaced) this.ledger.remove(replaced);
      return;
    }
    const digest = headers?.get(MESSAGE_HEADERS.digest) ?? "";
    this.ledger.put(address, sequence, isGoneDigest(digest) ? digest : "", "", storedAt);
  }

  isClaimed(workspace: string): boolean {
    for (const claim of this.#claims.values()) if (claimCovers(claim, workspace)) return true;
    return false;
  }
}
