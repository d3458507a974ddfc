import fc from "fast-check";
import { expect, test } from "vitest";
import { dataJson } from "../../internal/runtime/records.ts";
import { ServedSource } from "../../internal/runtime/served-source.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { declaredProjections } from "../../internal/topics/declared/projection.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { aConfigMap, aNode, aPod, aWorkload, PODS } from "./example.ts";

const NAMES = ["a", "b", "system:c"];
const name = fc.constantFrom(...NAMES);
const small = fc.integer({ min: 0, max: 1 });
const namespace = fc.constantFrom("eu/one", "eu/two", "us/one");
const cluster = fc.constantFrom("eu", "us");
const uidOf = (owner: string, life: number) => `${owner}-${life}`;

const pod = fc
  .tuple(
    name,
    fc.record(
      {
        node: name,
        configMaps: fc.array(name, { maxLength: 3 }),
        owner: fc.tuple(name, small).map(([owner, life]) => ({ name: owner, uid: uidOf(owner, life) })),
        phase: fc.constantFrom("Running", "Pending", "Succeeded"),
        labels: fc.constant({ other: "app" }),
      },
      { requiredKeys: ["node", "configMaps"] },
    ),
  )
  .map(([each, parts]) => aPod(each, parts));
const replicaSet = fc.tuple(name, small, small).map(([each, life, replicas]) => ({
  ...aWorkload("ReplicaSet", each, replicas),
  metadata: { name: each, uid: uidOf(each, life) },
}));
const configMap = fc.tuple(name, small).map(([each, value]) => aConfigMap(each, { value }));
const node = fc.tuple(name, small, fc.nat()).map(([each, zone, beat]) => aNode(each, { zone: `${zone}` }, { beat }));
const step = fc.record({
  place: fc.oneof(fc.tuple(namespace, fc.oneof(pod, pod, replicaSet, configMap)), fc.tuple(cluster, node)),
  isDeletion: fc.constantFrom(false, false, false, true),
});

/** The topic as its declaration describes it, with no index and nothing remembered. */
function fromScratch(source: MemorySource) {
  const cut = (object, fields: object, more = {}) => {
    const { name, namespace, uid } = object.metadata;
    return { apiVersion: object.apiVersion, kind: object.kind, metadata: { name, namespace, uid, ...more }, ...fields };
  };
  const records = ["eu/one", "eu/two", "us/one"].flatMap((workspace) =>
    NAMES.flatMap((each) => {
      const found = source.get(workspace, "Pod", each);
      if (found?.metadata.labels["app.kubernetes.io/part-of"] !== "shop" || found.status.phase === "Succeeded")
        return [];
      const { metadata, spec, status } = found;
      const itsNode = source.get(workspace.split("/")[0], "Node", spec.nodeName);
      const [reference] = metadata.ownerReferences ?? [];
      const owner = reference && source.get(workspace, "ReplicaSet", reference.name);
      const maps = [...new Set(spec.volumes.map((volume) => volume.configMap.name))].flatMap(
        (map) => source.get(workspace, "ConfigMap", map) ?? [],
      );
      const joined = {
        node: itsNode ? cut(itsNode, {}, { labels: itsNode.metadata.labels }) : null,
        replicaSet:
          owner && owner.metadata.uid === reference.uid
            ? cut(owner, { spec: { replicas: owner.spec.replicas } })
            : null,
        configMaps: maps.map((map) => cut(map, { data: map.data })),
      };
      const object = cut(found, { spec: { nodeName: spec.nodeName }, status }, { labels: metadata.labels });
      return [[`${workspace} ${each}`, { workspace, name: each, uid: metadata.uid, gone: false, object, joined }]];
    }),
  );
  return JSON.parse(JSON.stringify(Object.fromEntries(records)));
}

test("the incremental join equals one from scratch, and tells of no record that is as it was", () => {
  const joinedOnce = new Set<string>();
  fc.assert(
    fc.property(fc.array(step, { minLength: 30, maxLength: 80 }), (steps) => {
      const source = new MemorySource();
      const projections = declaredProjections({ declare: { pods: PODS } });
      const served = new ServedSource(source, projections, new Telemetry(), { sliceMs: Number.POSITIVE_INFINITY });
      const told = {};
      const changed = (before, after) => {
        const key = `${(after ?? before).workspace} ${(after ?? before).name}`;
        const data = after && JSON.parse(dataJson(after));
        expect(data).not.toEqual(told[key]);
        told[key] = data;
        for (const [join, value] of Object.entries(data?.joined ?? {}))
          if ([value ?? []].flat().length) joinedOnce.add(join);
      };
      served.observe("pods").listen({ changed, healthChanged() {} });
      for (const { place, isDeletion } of steps) {
        const [workspace, object] = place;
        if (isDeletion) source.delete(workspace, object.kind, object.metadata.name);
        else source.put(workspace, object);
        expect(told).toEqual(fromScratch(source));
      }
      served.close();
    }),
    { numRuns: 200 },
  );
  expect([...joinedOnce].sort()).toEqual(["configMaps", "node", "replicaSet"]);
});
