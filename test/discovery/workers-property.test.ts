import fc from "fast-check";
import { expect, it } from "vitest";
import { aPod, aSlice, DISCOVERY_LABELS, servingAt, workerMetadata } from "./builders.ts";
import { syncedRig } from "./rig.ts";

/** Few enough values that they keep meeting. In container mode, two different pods can claim `a-b`. */
const name = fc.constantFrom("a", "a-b");
const podUid = fc.constantFrom("pod-1", "pod-1", "pod-2");
const ready = fc.constantFrom(true, true, false);
const exists = fc.constantFrom(true, true, true, true, false);

interface Claim {
  name: string;
  uid: string;
  ready: boolean;
}

const sliceWrite = fc
  .tuple(fc.constantFrom("s1", "s2", "s3"), fc.array(fc.record({ name, uid: podUid, ready }), { maxLength: 3 }))
  .map(([slice, claims]) => ({ object: aSlice(slice, claims), claims }));

/** Two pods never have one UID. */
const podWrite = fc
  .tuple(fc.constantFrom(["a", "pod-1"], ["a", "pod-3"], ["a-b", "pod-2"]), ready, ready)
  .map(([[pod, uid], main, b]) => ({
    object: aPod(pod, "192.0.2.7", { uid, labels: DISCOVERY_LABELS, containers: { main, b } }),
    claims: [
      { name: pod, uid, ready: main },
      { name: `${pod}-b`, uid, ready: b },
    ],
  }));

/** With no address, the data is unreadable. */
const metadataWrite = fc.record({
  name,
  uid: fc.constantFrom("cr-1", "cr-1", "cr-2"),
  owner: fc.option(podUid),
  address: fc.constantFrom("x", "y", undefined),
});
type MetadataWrite = typeof metadataWrite extends fc.Arbitrary<infer Write> ? Write : never;

/** Written from the rules alone: it keeps no index, and finds a last good value by reading an object's history. */
function joinFromScratch(claims: Claim[], histories: Map<string, MetadataWrite[]>) {
  const workers: Record<string, unknown> = {};
  for (const [name, history] of histories) {
    const { uid, owner } = history.at(-1) as MetadataWrite;
    const pods = new Set(claims.filter((claim) => claim.ready && claim.name === name).map((claim) => claim.uid));
    const unbroken = history.slice(history.findLastIndex((write) => write.uid !== uid || write.owner !== owner) + 1);
    const address = unbroken.findLast((write) => write.address)?.address;
    if (owner && pods.size === 1 && pods.has(owner) && address) workers[name] = { uid, podUid: owner, address };
  }
  return workers;
}

it.each(["pod", "container"] as const)("in %s mode, the incremental join always equals one from scratch", (mode) => {
  const readinessWrite: fc.Arbitrary<{ object: ReturnType<typeof aSlice | typeof aPod>; claims: Claim[] }> =
    mode === "pod" ? sliceWrite : podWrite;
  const batchOf = <Write>(write: fc.Arbitrary<Write>, nameOf: (write: Write) => string) =>
    fc.uniqueArray(fc.tuple(write, exists), { selector: ([one]) => nameOf(one), minLength: 1 });
  const step = fc.oneof(
    fc.record({ readiness: batchOf(readinessWrite, ({ object }) => object.metadata.name) }),
    fc.record({ metadata: batchOf(metadataWrite, (write) => write.name) }),
  );
  let workersSeen = 0;

  const property = fc.property(fc.array(step, { maxLength: 30, size: "max" }), (steps) => {
    const { source, records, news } = syncedRig("workers", { workersMode: mode });
    const claims = new Map<string, Claim[]>();
    const histories = new Map<string, MetadataWrite[]>();
    let before: Record<string, unknown> = {};

    for (const next of steps) {
      const [present, gone]: Parameters<typeof source.batch> = [[], []];
      for (const [write, exists] of "readiness" in next ? next.readiness : []) {
        claims.set(write.object.metadata.name, exists ? write.claims : []);
        (exists ? present : gone).push(write.object);
      }
      for (const [write, exists] of "metadata" in next ? next.metadata : []) {
        if (exists) histories.set(write.name, [...(histories.get(write.name) ?? []), write]);
        else histories.delete(write.name);
        const data = write.address ? servingAt(write.address) : null;
        (exists ? present : gone).push(workerMetadata(write.name, { ...write, data }));
      }
      source.batch(present, gone);

      const expected = joinFromScratch([...claims.values()].flat(), histories);
      const held = records().map(({ name, uid, worker: { podUid, endpoints } }) => [
        name,
        { uid, podUid, address: endpoints[0]?.transport.tcp },
      ]);
      expect(Object.fromEntries(held)).toEqual(expected);
      const differing = ["a", "a-b"].filter((one) => JSON.stringify(before[one]) !== JSON.stringify(expected[one]));
      expect(
        news()
          .map((change) => change.slice(1))
          .sort(),
      ).toEqual(differing);
      before = expected;
      workersSeen += held.length;
    }
  });
  fc.assert(property, { numRuns: 300 });
  expect(workersSeen).toBeGreaterThan(200);
});
