import fc from "fast-check";
import { expect, test } from "vitest";
import { connect } from "../../src/index.ts";
import {
  aContract,
  anEvent,
  eventually,
  freshWorkspace,
  privateNats,
  proxiedCluster,
  uniqueName,
} from "../support/index.ts";
import { record, startedBus } from "./harness.ts";

const contract = fc.constantFrom("x", "y");
const event = fc.constantFrom("a", "b", "c");
const step = fc.oneof(
  { weight: 8, arbitrary: fc.record({ type: fc.constant("write event"), name: event, contract }) },
  { weight: 3, arbitrary: fc.record({ type: fc.constant("delete event"), name: event }) },
  { weight: 3, arbitrary: fc.record({ type: fc.constant("write contract"), name: contract }) },
  { weight: 2, arbitrary: fc.record({ type: fc.constant("delete contract"), name: contract }) },
  { weight: 2, arbitrary: fc.record({ type: fc.constantFrom("stop bus", "start bus", "cut watches") }) },
  {
    weight: 3,
    arbitrary: fc.record({
      type: fc.constantFrom("remote", "embedded"),
      contract: fc.option(contract, { nil: undefined, freq: 2 }),
    }),
  },
);

/** Each write carries a higher number than any before it, so going backwards shows as a number that falls. */
function expectNeverBackwards(changes) {
  const highest = new Map();
  const deleted = new Set();
  for (const change of changes) {
    if (change.gone && change.movedTo === undefined) deleted.add(change.uid);
    if (change.gone) continue;
    const stamps = [
      [change.name, Number(change.event.spec.key)],
      [`${change.name} ${change.contractName}`, change.contract?.spec.cpus],
    ];
    for (const [key, stamp] of stamps.filter(([, stamp]) => stamp !== undefined)) {
      expect(stamp, key).toBeGreaterThanOrEqual(highest.get(key) ?? 0);
      highest.set(key, stamp);
    }
  }
  return deleted;
}

test("whatever the interleaving of changes, relists, restarts and new subscribers, each ends at the cluster's state and never goes backwards", async () => {
  const nats = await privateNats();
  const scenario = async (steps) => {
    const { admin, workspace, cluster } = await freshWorkspace();
    const { proxy, kubeconfig } = await proxiedCluster(cluster);
    const link = { servers: nats.url, bus: uniqueName() };
    const options = { kubeconfig, workspaces: [workspace], topics: ["events"], relistIntervalMs: 1_000 };
    const [embedded, remote] = [await startedBus(options), await connect(link)];
    let publisher = await startedBus({ ...options, nats: link });
    const [events, contracts, subscribers] = [new Map(), new Map(), []];
    const subscribe = (bus, contract?) =>
      subscribers.push({ contract, seen: record(bus.workspace(workspace).events, { contract }) });
    const remove = async (objects, name) => {
      if (objects.has(name)) await admin.delete(objects.get(name));
      objects.delete(name);
    };
    subscribe(remote);
    subscribe(embedded);

    for (const [stamp, { type, name, contract }] of [...steps, { type: "start bus" }].entries()) {
      if (type === "write event")
        events.set(name, await admin.apply(anEvent(name, contract, { spec: { key: String(stamp) } })));
      if (type === "write contract") contracts.set(name, await admin.apply(aContract(name, { spec: { cpus: stamp } })));
      if (type === "delete event") await remove(events, name);
      if (type === "delete contract") await remove(contracts, name);
      if (type === "cut watches") proxy.cut();
      if (type === "remote" || type === "embedded") subscribe(type === "remote" ? remote : embedded, contract);
      if (type === "stop bus" || type === "start bus") await publisher.close();
      if (type === "start bus") publisher = await startedBus({ ...options, nats: link });
    }

    for (const { contract, seen } of subscribers) {
      const wanted = [...events.values()].filter(
        ({ spec }) => (contract ?? spec.contractRef.name) === spec.contractRef.name,
      );
      const truth = wanted.map(({ metadata, spec }) => [
        metadata.name,
        metadata.uid,
        spec.key,
        contracts.get(spec.contractRef.name)?.spec.cpus,
      ]);
      const held = () =>
        seen
          .names()
          .map(seen.get)
          .map(({ name, uid, event, contract }) => [name, uid, event.spec.key, contract?.spec.cpus]);
      await seen.until("synced");
      await eventually(() => expect(held()).toEqual(truth.toSorted()));
      const toldGone = expectNeverBackwards(seen.changes());
      if (contract === undefined) expect(wanted.filter(({ metadata }) => toldGone.has(metadata.uid))).toEqual([]);
    }
    await Promise.all([embedded, remote, publisher].map((bus) => bus.close()));
  };
  const seed = Number(process.env.SEED ?? 20_261);
  await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 40, maxLength: 70 }), scenario), {
    seed,
    numRuns: Number(process.env.RUNS ?? 6),
    endOnFailure: true,
  });
});
