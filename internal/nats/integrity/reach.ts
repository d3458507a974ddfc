import { z } from "zod";
import { encodeToken } from "../../../api/subjects.ts";
import { claimCovers, claimSchema, claimsOverlap } from "../../../api/workspaces.ts";
import type { Source } from "../../runtime/source.ts";
import type { Ledger } from "./ledger.ts";

export const claimantSchema = z.object({ name: z.string(), claim: claimSchema });
/** A source, as one process names it to another. */
export type Claimant = z.infer<typeof claimantSchema>;

export type LedSource = Pick<Source, "name" | "claim" | "owns">;

/** Which messages concern one ledger: those in its source's workspaces, and those that name its source. No I/O. */
export class Reach {
  readonly source: LedSource;
  readonly #ledger: Ledger;
  readonly #token: string;
  /** The workspaces that the source does not own, though a message there has named it. */
  readonly #strays = new Set<string>();

  constructor(source: LedSource, ledger: Ledger) {
    this.source = source;
    this.#ledger = ledger;
    this.#token = encodeToken(source.name);
  }

  /** Call it for each message that is read. `writer` is the source that the message names, as a token. */
  includes(workspace: string, writer: string): boolean {
    if (claimCovers(this.source.claim, workspace)) return true;
    // A kcp workspace that goes by its id lies outside the claim, and may cease to be owned.
    const isOwned = this.source.owns(workspace);
    if (!isOwned && writer === this.#token) this.#strays.add(workspace);
    return isOwned || writer === this.#token || this.#ledger.bytesOf(workspace) > 0;
  }

  /** Whether the ledger holds a message in a workspace that may be any other source's. */
  hasStrays(): boolean {
    for (const workspace of this.#strays) {
      if (this.#ledger.bytesOf(workspace) > 0 && !this.source.owns(workspace)) return true;
      this.#strays.delete(workspace);
    }
    return false;
  }

  /** Whether the other source could write to this one's subjects. A cluster's name could be the id of a kcp workspace. */
  overlaps({ name, claim }: Claimant): boolean {
    const { source } = this;
    if (name === source.name || claimsOverlap(claim, source.claim)) return true;
    return claim.kind === "kubernetes" && source.owns(claim.name);
  }
}
