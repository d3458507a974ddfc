// The order in which a member that reads the stream hears of a new consumer and pulls from it. Each test holds back the news.
import { expect, it, vi } from "vitest";
import { deferred } from "../../internal/async/deferred.ts";
import { removeGroup } from "../../internal/nats/groups/admin.ts";
import { record, setUp, streamOf } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually } from "../support/index.ts";
import { streamMember } from "../support/stream-client.ts";
import { groupsOn } from "./harness.ts";

/** A member of the group `g` on a link of its own. Its observer returns what `work` does. */
async function withMember(work = (_change) => undefined) {
  const place = await setUp("stream");
  await place.admin.create(anEvent("a", "c"));
  const [groups, { link }] = await Promise.all([groupsOn(place.nats), groupsOn(place.nats)]);
  const selector = { workspace: place.workspace, topic: "events" } as const;
  const observe = (observer, options) =>
    closedAfter(streamMember({ link }, "g", selector, (change) => observer(change) ?? work(change), options));
  const member = record({ observe });
  await member.until("synced");
  await groups.idle("g");
  member.items.length = 0;

  /** From now on the server carries out this call, but the member has its answer only once `release` is called. */
  const holdAnswers = async (call: "add" | "info") => {
    const { consumers } = await link.manager;
    const real = consumers[call].bind(consumers);
    const [answered, released] = [deferred(), deferred()];
    vi.spyOn(consumers, call).mockImplementation((...args) =>
      real(...args).finally(() => {
        answered.resolve(undefined);
        return released.promise;
      }),
    );
    return { answered: answered.promise, release: () => released.resolve(undefined) };
  };
  const remove = async () => removeGroup(groups.link, await groups.named("g"));
  return { ...place, groups, link, member, holdAnswers, remove };
}

it("a member that makes the consumer again is told before it takes a record from it", async () => {
  const finished = deferred();
  const { admin, link, member, holdAnswers, remove, nats } = await withMember(({ name }) =>
    name === "slow" ? finished.promise : undefined,
  );
  await admin.create(anEvent("slow", "c"));
  await eventually(() => member.story().includes("+slow"));
  const creation = await holdAnswers("add");
  await remove();
  await creation.answered;

  const stream = await streamOf(nats);
  const pulls = stream.connection.subscribe("$JS.API.CONSUMER.MSG.NEXT.>");
  await stream.connection.flush();
  finished.resolve(undefined);
  await link.connection.flush();
  await link.connection.flush();
  await stream.connection.flush();
  expect(pulls.getReceived()).toBe(0);

  creation.release();
  await eventually(() => expect(member.story()).toEqual(["+slow", "stale:repairing", "+a", "+slow", "synced"]));
});

it("a member whose pull has failed takes nothing from another's new consumer until it is told", async () => {
  const { admin, groups, member, holdAnswers, remove, ws } = await withMember();
  const other = record(ws.events, { group: "g" });
  await other.until("synced");
  const check = await holdAnswers("info");
  await eventually(async () => (await groups.named("g")).idleMembers === 2);
  await remove();
  await eventually(() => expect(other.story().slice(-3)).toEqual(["stale:repairing", "+a", "synced"]));
  await other.subscription.close();
  await admin.create(anEvent("b", "c"));
  await eventually(async () => (await groups.named("g")).pending === 1);
  expect(member.story()).toEqual([]);

  check.release();
  await eventually(() => expect(member.story()).toEqual(["stale:repairing", "+b", "synced"]));
});
