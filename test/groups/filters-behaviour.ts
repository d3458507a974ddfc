import { beforeAll, expect, it } from "vitest";
import { Shard } from "../../internal/runtime/shard.ts";
import { record, streamOf, subjects } from "../bus/harness.ts";
import { anEvent, closedAfter, eventually, uniqueName } from "../support/index.ts";
import { groupsOn } from "./harness.ts";

/** `given` returns what `setUp` gave. */
export function behavesAsFilteredGroups(given: () => unknown) {
  let place;
  let stream;

  beforeAll(async () => {
    place = await given();
    stream = await streamOf(place.nats);
  });

  /** Events of a contract of their own, and members of a group on them. */
  function aContract() {
    const contract = uniqueName("c");
    const add = async (name: string, tier: string) => {
      const event = await place.admin.create(anEvent(`${contract}-${name}`, contract));
      return label(event, tier);
    };
    const label = async (event, tier: string) => {
      const written = await place.admin.patch(event, { metadata: { labels: { tier } } });
      const subject = subjects.state({
        workspace: place.workspace,
        topic: "events",
        category: contract,
        name: event.metadata.name,
      });
      await eventually(async () => (await stream.message(subject)).json().data.event.metadata.labels.tier === tier);
      return written;
    };
    async function join(filters: object) {
      const member = record(place.ws.events, { group: contract, contract, ...filters });
      await closedAfter(member.subscription).synced;
      return { ...member, story: () => member.story().map((step) => step.replace(`${contract}-`, "")) };
    }
    return { contract, add, label, join };
  }

  it("a group with labels gets a gone for what stops matching, and hears nothing of what never did", async () => {
    const { add, label, join } = aContract();
    const [gold, tin] = [await add("gold", "gold"), await add("tin", "tin")];
    const member = await join({ labels: "tier=gold" });
    await label(tin, "lead");
    await place.admin.delete(tin);
    await label(gold, "tin");
    await eventually(() => expect(member.changes().at(-1)).toMatchObject({ gone: true, unmatched: true }));
    await label(gold, "lead");
    await label(gold, "gold");
    await expect.poll(member.story).toEqual(["+gold", "synced", "-gold", "+gold"]);
  });

  it("a group with fields is told of what stopped matching while it was away, and then of what it had from before", async () => {
    const { contract, add, label, join } = aContract();
    const [early, late, deleted] = [
      await add("early", "gold"),
      await add("late", "gold"),
      await add("deleted", "gold"),
    ];
    const filters = { fields: "event.metadata.labels.tier=gold" };
    const before = await join(filters);
    await (await groupsOn(place.nats)).idle(contract);
    await before.subscription.close();
    await place.admin.delete(deleted);
    await label(early, "tin");
    const after = await join(filters);
    await label(late, "tin");
    await expect.poll(after.story).toEqual(["-deleted", "-early", "synced", "-late"]);
  });

  it("each shard is a group of its own, with just its records and their gones", async () => {
    const { add, join } = aContract();
    const events = await Promise.all(Array.from({ length: 12 }, (_, index) => add(`e${index}`, "gold")));
    const members = [await join({ shard: "0/2" }), await join({ shard: "1/2" })];
    await Promise.all(events.map((event) => place.admin.delete(event)));
    await expect.poll(() => members.flatMap((member) => member.changes())).toHaveLength(24);
    for (const [index, member] of members.entries())
      expect(member.changes().filter(({ key }) => !Shard.parse(`${index}/2`).matches(key))).toEqual([]);
  });
}
