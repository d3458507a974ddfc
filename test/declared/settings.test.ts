import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { declaredTopics } from "../../internal/topics/declared/declaration.ts";
import { settingsSchema } from "../../scripts/settings-schema.ts";
import { rolesOf } from "../../src/doctor/roles.ts";
import { builtInTopicsOf } from "../../src/settings/built-in-topics.ts";
import { busOptionsOf, readSettings } from "../../src/settings/read.ts";
import { SETTINGS } from "../../src/settings/schema.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { ROOT, tempFile } from "../support/index.ts";
import { CERTIFICATES, PODS } from "./example.ts";

const optionsOf = async (text: string, flags = {}, env = {}) =>
  busOptionsOf(readSettings(SETTINGS, { config: await tempFile("s.yaml", text), ...flags }, env));
const many = (count: number, value: unknown) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`n${at}`, value]));
const validate = new Ajv({ allowUnionTypes: true }).compile(settingsSchema());

test("the manual's example is read, and fits the JSON Schema", async () => {
  const [, example] = /```yaml\n(declare:.*?)```/s.exec(await readFile(join(ROOT, "docs/topics.md"), "utf8"));
  expect(parse(example).declare).toEqual({ pods: PODS, certificates: CERTIFICATES });
  const { declare } = await optionsOf(`$schema: settings.schema.json\n${example}`);
  expect(declare.pods.join.replicaSet).toEqual({ ...PODS.join.replicaSet, from: ["apps/v1/ReplicaSet"] });
  expect(
    validate({ ...parse(example), leaseTtl: "15s", kind: ["deploy"], topics: ["events"], allowWrites: true }),
  ).toBe(true);
});

test.each([
  { declare: { pods: { form: "v1/Pod" } } },
  { declare: { events: { from: "v1/Event" } } },
  { declare: { pods: { from: "pods", join: { node: { name: "spec.nodeName" } } } } },
  { logLevel: "loud" },
  { topics: ["pods"] },
  { leasTtl: "1s" },
])("the JSON Schema refuses %j", (settings) => expect(validate(settings)).toBe(false));

test("the user's names stay as written, though they look like keys", async () => {
  const text =
    "Declare:\n  lease-ttl:\n    FROM: ' pods '\n    fields: spec, status\n    join:\n      Owner: { from: rs, owner: yes }\n      join: { From: cm, name: spec.x }";
  expect((await optionsOf(text)).declare).toEqual({
    "lease-ttl": {
      from: "pods",
      fields: ["spec", "status"],
      join: { Owner: { from: ["rs"], owner: true }, join: { from: ["cm"], name: "spec.x" } },
    },
  });
});

test("a declared topic turns the built-in ones off, unless they are named", async () => {
  expect(builtInTopicsOf(await optionsOf("kind:"))).toEqual(["events", "contracts"]);
  expect(builtInTopicsOf(await optionsOf("kind: Config"))).toEqual([]);
  expect(builtInTopicsOf(await optionsOf("topics: workers", { kind: ["pods"] }))).toEqual(["workers"]);
  expect((await optionsOf("", {}, { CONTRACTBUS_KIND: "pods, deploy" })).kinds).toEqual(["pods", "deploy"]);
});

const topic = (parts: object) => stringify({ declare: { pods: { from: "pods", ...parts } } });
const joining = (parts: object) => topic({ join: { it: { from: "cm", ...parts } } });
test.each([
  ["declare:\n  a: { from: pods }\n  a: { from: nodes }", /line 3: "a" is given twice/],
  ["declare:\n  pods:", /line 2: declare.pods must be a mapping/],
  ["declare: [pods]", /line 1: declare must be a mapping of names to topics/],
  ["declare:\n  My.Pods: { from: pods }", /line 2: .* a topic's name is up to 63 lower-case/],
  ["declare:\n  __proto__: { from: pods }", /line 2: .* a topic's name is/],
  ["kind: events", /events is a built-in topic; declare the kind under another name/],
  ["kind: apps/v1/", /is not a kind/],
  ["kind: apps/v1", /is not a kind/],
  ["declare:\n  a:\n    from: pods\n    fields:\n    # - spec", /line 4: fields has no value/],
  [topic({ where: "" }), /line 4: where has no value/],
  [joining({ owner: true, fields: null }), /line 8: fields has no value/],
  ["declare:\n  a:\n    from: pods\n    fields: [spec.containers[].image]", /line 4: .*brackets needs quotes/],
  [topic({ feilds: ["spec"] }), /line 4: .*did you mean "?fields/],
  [topic({ where: "status.phase == 'Running'" }), /line 4: .*the object is self/],
  [topic({ where: "1 + 1" }), /not true or false/],
  [topic({ where: `self.a == '${"x".repeat(4_096)}'` }), /may have 4096 characters/],
  [topic({ labels: "a in b" }), /line 4: declare.pods.labels is wrong/],
  [topic({ fields: ["spec.containers[0].image"] }), /write \[\] for every item/],
  [topic({ fields: [Array(17).fill("a").join(".")] }), /may be 16 keys deep/],
  [topic({ fields: Object.keys(many(101, 0)) }), /may have 100 paths/],
  [topic({ join: many(17, { from: "cm", name: "spec.x" }) }).replace(/ &\w+/, " &a1"), /may have 16 joins/],
  [joining({}), /line 5: .*needs exactly one of name, ref and owner/],
  [joining({ name: "spec.x", owner: true }), /needs exactly one/],
  [joining({ from: Array(9).fill("cm"), owner: true }), /may have 8 kinds/],
  [joining({ from: "nodes", name: "spec.nodeName" }), /line 5: .*must list its fields/],
  [topic({ from: "nodes", join: { it: { from: "cm", name: "spec.x" } } }), /has no namespace to look in/],
  [JSON.stringify({ declare: many(101, { from: "pods" }) }), /may have 100 topics/],
])("a wrong declaration is refused with its cause: %#", async (text, message) => {
  await expect(optionsOf(text)).rejects.toThrow(message);
});

test("two topics may not have one name", () => {
  expect(() => createTestBus({ kinds: ["po"], declare: { pods: PODS } })).toThrow("two topics would be named pods");
  const versions = ["example.com/v1/Widget", "example.com/v2/Widget"];
  expect(() => createTestBus({ kinds: versions })).toThrow("two topics would be named widgets");
  expect([...declaredTopics({ kinds: ["widgets", "widgets", "po", "v1/Pod"] }).keys()]).toEqual(["widgets", "pods"]);
});

test.each([
  [{ kinds: ["v1/Deployment"] }, "did you mean apps/v1/Deployment"],
  [{ kinds: ["deployments.app"] }, "did you mean apps/v1/Deployment"],
  [{ kinds: ["nodes"], namespaces: ["shop"] }, "nodes is cluster-scoped"],
])("rbac warns of %j", (options, warning) => {
  const warnings = [];
  rolesOf(options, "any", (each) => warnings.push(each));
  expect(warnings).toEqual([expect.stringContaining(warning)]);
});
