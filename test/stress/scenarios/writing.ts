// Objects whose records are too much for the leader's CPU, its link to NATS, or the store.
import { check, count, LOAD_SECONDS, megabytes, type Scenario } from "../scenario.ts";
import { addTenant, contractName, eventName, NOISY, NOISY_NAMESPACE } from "../tenants.ts";

const PUBLISHES = "contractbus_publishes_total";

/** A contract grows to `bytes`, and so does the record of each of its events. */
function largeContract(bytes: number, events: number, uplinkMegabits?: number): Scenario {
  const link = uplinkMegabits ? `, over ${count(uplinkMegabits)} Mbit/s to NATS` : "";
  return {
    about: `a contract of ${megabytes(bytes)} with ${count(events)} events changes${link}`,
    uplinkMegabits,
    populate: (cluster) => addTenant(cluster, { events }),
    async *load(rig) {
      const start = { at: performance.now(), cpu: rig.leader.process.cpuSeconds };
      const { last_seq: before } = await rig.broker.stream();
      rig.cluster.putContract(NOISY_NAMESPACE, contractName(0), bytes);
      const rewritten = () => rig.broker.storedAfter(before, NOISY, "events");
      await rig.within(60, async () => {
        // Counting by subject is work for the server, so it waits until the sequence allows that all are stored.
        if ((await rig.broker.stream()).last_seq < before + events) return false;
        return (await rewritten()) >= events;
      });
      const seconds = (performance.now() - start.at) / 1_000;
      const cpu = rig.leader.process.cpuSeconds - start.cpu;
      const cost = `${seconds.toFixed(1)} s, with ${cpu.toFixed(1)} s of CPU`;
      const stored = await rewritten();
      yield check(stored >= events, `${count(stored)} of ${count(events)} records stored in ${cost}`);
      if (rig.uplink) {
        const sent = rig.uplink.bytesToServer;
        const needed = bytes * events;
        yield check(sent >= needed && sent < needed * 1.5, `${megabytes(sent)} sent for ${megabytes(needed)}`);
      }
      await rig.sleep(Math.max(0, LOAD_SECONDS - seconds));
    },
  };
}

function fullStore(storeBytes: number): Scenario {
  // Small records come last, to fill what room the large ones leave.
  const sizes = [...Array(Math.ceil(storeBytes / 80_000)).fill(100_000), ...Array(200).fill(0)];
  return {
    about: `a tenant fills the server's store of ${megabytes(storeBytes)}, then deletes all that it made`,
    storeBytes,
    mayRepair: true,
    populate: (cluster) => addTenant(cluster, { events: 0 }),
    async *load(rig) {
      const { cluster, broker } = rig;
      const create = (index: number) =>
        cluster.putEvent(NOISY_NAMESPACE, eventName(index), contractName(0), sizes[index]);
      await rig.paced(sizes.length, 200, create);
      await rig.sleep(LOAD_SECONDS);
      const full = await broker.stream();
      const refused = await rig.leader.metric(PUBLISHES, 'result="failed"');
      const isFull = full.bytes > storeBytes / 2 && full.messages < cluster.size;
      yield check(isFull, `full at ${megabytes(full.bytes)}, with ${count(refused)} writes refused`);

      await rig.paced(sizes.length, 200, (index) => cluster.deleteEvent(NOISY_NAMESPACE, eventName(index)));
      const isFreed = await rig.within(30, async () => (await broker.stream()).bytes < storeBytes / 10);
      const freed = await broker.stream();
      yield check(isFreed, `${megabytes(freed.bytes)} after the deletions`);

      cluster.putContract(NOISY_NAMESPACE, contractName(1));
      const storesAgain = await rig.within(
        10,
        async () => (await broker.storedAfter(freed.last_seq, NOISY, "contracts")) > 0,
      );
      yield check(storesAgain, `a new record is ${storesAgain ? "" : "not "}stored`);
    },
  };
}

export const WRITING: Record<string, Scenario> = {
  "large-contract": largeContract(1_200_000, 10_000),
  "fan-out-1gbit": largeContract(900_000, 1_000, 1_000),
  "fan-out-100mbit": largeContract(100_000, 2_000, 100),
  "full-store": fullStore(32_000_000),
};
