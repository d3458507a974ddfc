import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import type { Change } from "../../api/topics.ts";
import type { Manifest } from "../../internal/local-servers/kube-admin.ts";
import { dataOf, type EventItem, workspaceOf, writeOf } from "./input.ts";

/** What a subscriber holds of each event, by workspace and name: its versions, and for some the whole change. */
export type Holding = Record<string, { readonly versions: string; readonly change?: Change<"events"> }>;

/** Every record's versions are checked, and one in so many is compared field by field. */
export const COMPARE_EVERY = 50;

let taken = 0;

/** An observer. It keeps little, since it runs while the clock does. */
export function hold(holding: Holding, change: Change<"events">): void {
  const id = `${change.workspace} ${change.name}`;
  if (change.gone || change.truncated) return void delete holding[id];
  const versions = `${change.contract?.status?.observedGeneration} ${change.event.metadata.resourceVersion}`;
  holding[id] = taken++ % COMPARE_EVERY === 0 ? { versions, change } : { versions };
}

/** Throws unless the subscriber holds these events, at their latest versions, and no others. */
export function checkHolding(holding: Holding, events: readonly EventItem[]): void {
  for (const event of events) {
    const id = `${workspaceOf(event.namespace, event.contract.source)} ${event.name}`;
    const held = holding[id];
    assert(held, `a subscriber lacks ${id}`);
    assert.equal(held.versions, `${event.contract.version} ${event.version}`, `a subscriber's ${id} is out of date`);
    if (held.change) assert.deepEqual(held.change, { ...dataOf(writeOf(event)), key: held.change.key });
  }
  assert.equal(Object.keys(holding).length, events.length, "a subscriber holds an event that it should not");
}

/** Whether the reader holds these events, as a real API server last gave them, and no others. */
export function holdsStored(holding: Holding, events: readonly Manifest[]): boolean {
  const holds = ({ metadata: { namespace = "", name, resourceVersion }, spec, status }: Manifest): boolean => {
    const held = holding[`${workspaceOf(namespace)} ${name}`];
    if (!held?.versions.endsWith(` ${resourceVersion}`)) return false;
    const { event } = Object(held.change);
    return !held.change || isDeepStrictEqual([event.spec, event.status], [spec, status]);
  };
  return Object.keys(holding).length === events.length && events.every(holds);
}
