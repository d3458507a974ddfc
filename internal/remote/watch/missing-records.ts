// A record that a replay did not give again has usually been deleted. This finds the exceptions.

import pMap from "p-map";
import type { Departure } from "../../../api/addresses.ts";
import { ContractBusError } from "../../../api/errors.ts";
import type { Selector } from "../../runtime/feed.ts";
import { askScope } from "../questions.ts";
import type { RemoteSubscription } from "../subscription.ts";
import type { HeldRecord, HeldRecords } from "./held-records.ts";
import { DecodedChange, hasMore, type Page } from "./page.ts";
import type { PageRequests } from "./page-requests.ts";

const LOOKUPS_AT_ONCE = 8;

export interface Lookup extends Omit<RemoteSubscription, "sink"> {
  readonly requests: PageRequests;
  /** Undefined for a subscription to one workspace. */
  readonly source: string | undefined;
}

/**
 * Passes on a gone for each missing record, which says so if the record has only moved or stopped matching. A workspace
 * that the leader has stopped serving keeps its records until it is forgotten. Rejects if the leader cannot tell.
 */
export async function dropMissing(held: HeldRecords, lookup: Lookup): Promise<void> {
  const { transport, selector, source, signal } = lookup;
  const { missing } = held;
  const scope = source === undefined ? undefined : await askScope(transport, selector, source, workspacesOf(missing));
  const drop = async (record: HeldRecord): Promise<void> => {
    const { workspace } = record.address;
    if (scope?.stored.has(workspace)) return;
    const mayExist = isNarrowed(selector) && !scope?.unserved.has(workspace);
    const departure = mayExist ? await departureOf(record, lookup) : undefined;
    signal.throwIfAborted();
    held.drop(record, departure);
  };
  await pMap(missing, drop, { concurrency: LOOKUPS_AT_ONCE });
}

/** Whether the workspaces of the missing records are all still unserved, and not forgotten. */
export async function areStillStored(held: HeldRecords, { transport, selector, source }: Lookup): Promise<boolean> {
  if (source === undefined) return false;
  const workspaces = workspacesOf(held.missing);
  const { stored } = await askScope(transport, selector, source, workspaces);
  return workspaces.every((workspace) => stored.has(workspace));
}

function workspacesOf(records: readonly HeldRecord[]): string[] {
  return [...new Set(records.map(({ address }) => address.workspace))];
}

function isNarrowed({ category, filter }: Selector): boolean {
  return category !== undefined || filter !== undefined;
}

/** Asks for the record by its name alone. Undefined if it has been deleted. */
async function departureOf(held: HeldRecord, { selector, requests, signal }: Lookup): Promise<Departure | undefined> {
  const { workspace, topic, name } = held.address;
  const route = { to: "watch", workspace, topic } as const;
  let page: Page | undefined;
  do {
    page = await requests.ask({ route, body: { name, cursor: page?.cursor, waitMs: 0 }, after: page, signal });
    const found = page.lines.map((line) => new DecodedChange(topic, line)).find(({ key }) => key === held.key);
    if (!found) continue;
    if (found.gone || found.uid !== held.uid) return undefined;
    const { category } = found.address;
    const hasMoved = selector.category !== undefined && category !== undefined && category !== selector.category;
    return hasMoved ? { movedToCategory: category } : "unmatched";
  } while (hasMore(page));
  if (page.state === "stale" && page.reason !== "not-served") throw new ContractBusError("the source has gone stale");
  return undefined;
}
