// Deletions that the leader must sweep, or that a subscriber must remember.
import assert from "node:assert/strict";
import type { Rig } from "../rig.ts";
import { type Check, check, count, type Scenario } from "../scenario.ts";
import { Subscribers } from "../subscribers.ts";
import { addTenant, contractName, eventName, NOISY, NOISY_NAMESPACE } from "../tenants.ts";

/** The leader looks for gones to sweep at least once a minute. */
const SWEEP_SECONDS = 75;
/** Gones are made so many at a time, so that the leader's memory is that of the gones and not of live records. */
const WAVE = 10_000;

/** Every message of the stream is a record, a gone or the epoch. */
async function storedGones({ broker, cluster }: Rig): Promise<number> {
  return (await broker.stream()).messages - cluster.size - 1;
}

/** Creates a wave of events from this number on, and deletes them once they are stored. */
async function leaveGones(rig: Rig, first: number): Promise<void> {
  const store = async (change: (name: string) => void): Promise<void> => {
    const { last_seq: before } = await rig.broker.stream();
    await rig.paced(WAVE, 20_000, (index) => change(eventName(first + index)));
    const isStored = async () => (await rig.broker.stream()).last_seq >= before + WAVE;
    assert(await rig.within(30, isStored), `${count(WAVE)} changes were not stored in 30 s`);
  };
  await store((name) => rig.cluster.putEvent(NOISY_NAMESPACE, name, "finished"));
  await store((name) => rig.cluster.deleteEvent(NOISY_NAMESPACE, name));
}

/** Ages the stored gones, and waits for the leader to sweep them. Most of the `gones` must still be there at first. */
async function sweepCheck(rig: Rig, gones: number, ageMs: number): Promise<Check> {
  const stored = await storedGones(rig);
  const start = performance.now();
  await rig.leader.advanceClock(ageMs);
  await rig.within(SWEEP_SECONDS, async () => (await storedGones(rig)) === 0);
  const left = await storedGones(rig);
  const seconds = (performance.now() - start) / 1_000;
  return check(
    left === 0 && stored > gones / 2,
    `${count(stored - left)} of ${count(stored)} gones swept in ${count(seconds)} s`,
  );
}

function sweepBehindGroups(groups: number, gones: number): Scenario {
  const goneTtlSeconds = 120;
  return {
    about: `${groups} groups with one requeued record each, and ${count(gones)} gones to sweep`,
    // Long enough that the gones pile up while they are stored, and then fall due in one sweep.
    flags: ["--gone-ttl", `${goneTtlSeconds}s`],
    populate: (cluster) => addTenant(cluster, { contracts: groups, events: groups }),
    async prepare(rig) {
      const members = Array.from({ length: groups }, (_, index) => ({
        workspace: NOISY,
        group: "billing",
        contract: contractName(index),
        requeues: eventName(index),
      }));
      const { requeued } = await (await Subscribers.connect(rig)).follow(members, 60);
      assert(requeued >= groups, `only ${requeued} of ${groups} groups requeued a record`);
      for (let made = 0; made < gones; made += WAVE) await leaveGones(rig, groups + made);
    },
    async *load(rig) {
      yield await sweepCheck(rig, gones, goneTtlSeconds * 1_000);
    },
  };
}

function sweepPastRetry(gones: number, kept: number): Scenario {
  /** Past the age at which a gone may be swept, and far from its time to live. */
  const ageMs = 600_000;
  const readLimitBytes = 100_000;
  return {
    about: `a group has handled ${count(gones)} gones, and keeps one older record requeued`,
    populate: (cluster) => addTenant(cluster, { events: kept + gones }),
    async *load(rig) {
      const member = await Subscribers.connect(rig);
      await member.follow([{ workspace: NOISY, group: "billing", concurrency: 64, requeues: eventName(0) }], 30);
      await rig.paced(gones, 2_500, (index) => rig.cluster.deleteEvent(NOISY_NAMESPACE, eventName(kept + index)));
      const seen = await member.until(30, (seen) => seen.gones >= gones);
      yield check(seen.gones >= gones && seen.requeued > 0, `${count(seen.gones)} handled, ${seen.requeued} requeued`);

      yield await sweepCheck(rig, gones, ageMs);

      const reader = await Subscribers.connect(rig, rig.broker.login("stream-tenant"));
      const { records } = await reader.follow([{ workspace: NOISY }], 20);
      const { bytes } = await rig.broker.sentTo("stream-tenant");
      yield check(
        records === kept && bytes < readLimitBytes,
        `${records} records of the stream cost ${count(bytes / 1_000)} kB`,
      );
    },
  };
}

/** Growth is measured over the second half of the rounds, which leaves out what is allocated only once. */
function failingObserver(rounds: number, perRound: number): Scenario {
  /** Such a deletion is never dropped, and the guarantee of bounded memory puts its cost at about 1 kB. */
  const limitBytes = 1_500;
  return {
    about: `an observer that always throws, while ${count(rounds * perRound)} records come and go`,
    populate: (cluster) => addTenant(cluster, { events: 0 }),
    async *load(rig) {
      const observer = await Subscribers.connect(rig);
      await observer.follow([{ workspace: NOISY, throws: true }], 10);
      const churn = async (round: number): Promise<void> => {
        const name = (index: number): string => eventName(round * perRound + index);
        await rig.paced(perRound, 4_000, (index) =>
          rig.cluster.putEvent(NOISY_NAMESPACE, name(index), contractName(0)),
        );
        // An observer is told of a gone only if it has had the record.
        await observer.until(5, ({ names }) => names >= (round + 1) * perRound);
        await rig.paced(perRound, 4_000, (index) => rig.cluster.deleteEvent(NOISY_NAMESPACE, name(index)));
      };
      const heldAfter = async (from: number, to: number): Promise<number> => {
        for (let round = from; round < to; round++) await churn(round);
        await rig.sleep(1);
        return observer.probe.call("heldBytes");
      };
      const halfway = await heldAfter(0, rounds / 2);
      const growth = ((await heldAfter(rounds / 2, rounds)) - halfway) / ((rounds / 2) * perRound);
      const { names, gones } = await observer.probe.call("seen");
      yield check(names === rounds * perRound && gones > 0, `failed on ${count(names)} records`);
      yield check(growth < limitBytes, `${count(growth)} bytes more for each deletion`);
    },
  };
}

export const GONES: Record<string, Scenario> = {
  "sweep-many-groups": sweepBehindGroups(300, 100_000),
  "sweep-past-retry": sweepPastRetry(10_000, 10),
  "failing-observer": failingObserver(6, 2_000),
};
