import type { Takeover } from "../../runtime/source.ts";
import { tenantNames } from "./workspace-names.ts";

const NAMES_SHOWN = 3;

/** The workspaces that had records in the stream when this process began to lead, and which of them are still missing. */
export class StoredWorkspaces {
  readonly #takeover: Takeover;
  readonly #tenantNames: ReadonlySet<string>;
  readonly #missing: Set<string>;
  readonly #onEnded: (workspace: string) => void;

  /** `onEnded` is told of each missing workspace whose records are found to have been deleted. */
  constructor(takeover: Takeover, inScope: (workspace: string) => boolean, onEnded: (workspace: string) => void) {
    this.#takeover = takeover;
    this.#onEnded = onEnded;
    this.#missing = new Set(takeover.workspaces.filter(inScope));
    this.#tenantNames = new Set([...this.#missing].flatMap(tenantNames));
  }

  /** The workspaces whose records are still stored, but for which no shard has shown a binding. */
  get missing(): string[] {
    return [...this.#missing].filter((workspace) => this.isMissing(workspace));
  }

  isMissing(workspace: string): boolean {
    if (!this.#takeover.hasRecords(workspace) && this.#missing.delete(workspace)) this.#onEnded(workspace);
    return this.#missing.has(workspace);
  }

  /** It is false if a workspace is missing and the lease has no endpoints: release 0.1.0 led last, or the lease was lost. */
  get areEndpointsKnown(): boolean {
    return this.#takeover.endpoints !== undefined || this.missing.length === 0;
  }

  /** Stores the URLs for the next leader. It does not while a workspace's shard is unknown, since they would look complete. */
  storeEndpoints(urls: readonly string[]): void {
    if (this.areEndpointsKnown) this.#takeover.storeEndpoints(urls);
  }

  /** Whether an earlier leader stored records under this tenant's name. */
  hadTenant(name: string): boolean {
    return this.#tenantNames.has(name);
  }

  markFound(isBound: (tenantName: string) => boolean): void {
    for (const workspace of this.#missing) if (tenantNames(workspace).some(isBound)) this.#missing.delete(workspace);
  }
}

/** Says which records are held back, and how an operator can remove them. */
export function keptRecords(missing: readonly string[]): string {
  const more = missing.length > NAMES_SHOWN ? ` and ${missing.length - NAMES_SHOWN} more` : "";
  return (
    `the records of ${missing.slice(0, NAMES_SHOWN).join(", ")}${more} are kept; if they are gone for good, ` +
    "stop the bus and run `contractbus forget SOURCE --workspace NAME`"
  );
}
