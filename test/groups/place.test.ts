import { expect, test } from "vitest";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { Place } from "../../internal/nats/dispatch/place.ts";
import { ensureStream } from "../../internal/nats/stream/stream.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { Group } from "../../internal/runtime/work/group.ts";
import { reportOf } from "../../internal/runtime/work/request.ts";
import { noCounts, Usage } from "../../internal/runtime/work/usage.ts";
import { closedAfter, privateNats } from "../support/index.ts";

const STORAGE = { replicas: 1, storage: "memory" } as const;
const { signal } = new AbortController();

function aLeader(link, leader: string, lastEpoch?: string) {
  const usage = new Usage("w", noCounts());
  const group = closedAfter(new Group({ leader, usage, mayJoin: () => true, wake() {}, changed() {}, failed() {} }));
  const settings = { link, source: "s", since: performance.now(), lastEpoch, admit() {}, inTurn: (make) => make() };
  return { group, place: new Place(settings, { group: "g", selector: { workspace: "s/w", topic: "events" } }, group) };
}

async function onNewStream() {
  const link = closedAfter(await openConnection({ servers: (await privateNats()).url }, new Telemetry().log));
  await ensureStream(link, STORAGE);
  return link;
}

test("a leader that ends just as it has made a lost consumer again leaves the next its members to wait for", async () => {
  const link = await onNewStream();
  const first = aLeader(link, "first");
  first.group.hear("holder", reportOf({ group: "g", timeoutMs: 60_000 }));
  await first.place.storeRoster(await first.place.check("old", signal));
  await (await link.manager).streams.delete(link.subjects.stream);
  await ensureStream(link, STORAGE);
  await first.place.check("new", signal);

  const next = aLeader(link, "next", "old");
  await next.place.check("new", signal);
  expect(next.group.roster()).toEqual({ ids: ["holder"], timeoutMs: 60_000 });
});

test("a leader that could not know who holds records passes that on with the consumer that it makes", async () => {
  const link = await onNewStream();
  await aLeader(link, "first", "old").place.check("new", signal);

  const next = aLeader(link, "next", "old");
  await next.place.check("new", signal);
  expect(next.group.absenceMs).toBeGreaterThan(0);
});
