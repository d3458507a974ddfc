// Writes under a CRD that keeps only the fields that it names, unlike those in deploy/.
import { beforeAll, describe, expect, it } from "vitest";
import { contractCrds } from "../../api/crds.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { setUp } from "../bus/harness.ts";
import { anEvent, closedAfter, freshWorkspace, privateCluster, uniqueName } from "../support/index.ts";

const text = { type: "string" };
const object = (properties, more = {}) => ({ type: "object", properties, ...more });
const schema = object({
  spec: object({
    tag: text,
    ciphertext: text,
    contractRef: object({ name: text }),
    free: object({ closed: object({ a: text }) }, { "x-kubernetes-preserve-unknown-fields": true }),
    map: { type: "object", additionalProperties: object({ a: text }) },
  }),
  status: object({
    phase: { ...text, enum: ["Pending", "Received"] },
    conditions: { type: "array", items: object({ type: text, status: text }) },
  }),
});
const [contractCrd, shipped] = contractCrds("Namespaced");
const withSchema = (schema) => ({
  ...shipped,
  spec: { ...shipped.spec, versions: [{ ...shipped.spec.versions[0], schema }] },
});
const eventCrd = withSchema({ openAPIV3Schema: schema });

let cluster;
beforeAll(async () => {
  cluster = await privateCluster({ crds: "none" });
  await Promise.all([contractCrd, eventCrd].map((crd) => cluster.admin.installCrd(crd)));
});

const inMemory = (eventCrd) => ({ ws: closedAfter(createTestBus({ eventCrd })).workspace("eu-1/a") });
const real = async (mode) => setUp(mode, { allowWrites: mode === "remote" }, await freshWorkspace(cluster));
const WAYS = {
  embedded: () => real("embedded"),
  remote: () => real("remote"),
  "in memory": () => inMemory(eventCrd),
  "in memory, with kcp's form of the schema": () => inMemory(withSchema(schema)),
};

describe.each(Object.keys(WAYS))("%s", (way) => {
  let events, admin, existing;
  // The API server quotes the whole event in some refusals.
  const spec = { tag: "ssh", ciphertext: "x".repeat(65_536) };
  beforeAll(async () => {
    const place = await WAYS[way]();
    [events, admin] = [place.ws.events, place.admin];
    existing = await events.create({ name: "old", spec, status: { phase: "Pending" } });
  });
  const name = "new";

  it.each([
    ["spec.tga", () => events.create({ name, spec: { tga: "ssh" } })],
    ["status.phse", () => events.create({ name, spec, status: { phse: "Pending" } })],
    ["spec.contractRef.nmae", () => events.apply({ name, spec: { contractRef: { nmae: "c" } } })],
    ["spec.free.closed.b", () => events.create({ name, spec: { free: { closed: { b: "1" } } } })],
    ["spec.map.key.b", () => events.create({ name, spec: { map: { key: { b: "1" } } } })],
    ["spec.tags", () => events.apply({ name: "old", spec: { ...spec, tags: "web" } })],
    ["status.mesage", () => events.setStatus({ name: "old" }, { phase: "Received", mesage: "hello" })],
    [
      "status.conditions[0].raeson",
      () => events.setStatus({ name: "old" }, { conditions: [{ type: "A", status: "True", raeson: "B" }] }),
    ],
  ])("a write of %s is invalid, and changes nothing", async (field, write) => {
    await expect(write()).rejects.toMatchObject({
      code: "invalid",
      message: expect.stringMatching(`strict decoding error: unknown field "${field.replace(/[[\]]/g, "\\$&")}"$`),
    });
    await expect(events.setStatus({ name }, {})).rejects.toMatchObject({ code: "not-found" });
    expect(await events.setStatus({ name: "old" }, { phase: "Pending" })).toEqual(existing);
  });

  it("any field is kept where the CRD says so", async () => {
    const spec = { free: { own: [{ deep: 1 }] }, map: { any: { a: "1" } } };
    expect((await events.create({ name: uniqueName(), spec })).spec).toEqual(spec);
  });

  if (way.startsWith("in memory")) return;

  it("a create whose status has a value that the CRD refuses leaves no event", async () => {
    await expect(events.create({ name, spec, status: { phase: "Lost" } })).rejects.toMatchObject({
      code: "invalid",
      message: expect.stringContaining("phase"),
    });
    await expect(admin.get(anEvent(name))).rejects.toMatchObject({ status: 404 });
  });
});

it("the test bus refuses the CRD of another kind", () => {
  expect(() => createTestBus({ eventCrd: contractCrd })).toThrow("options.eventCrd must be the parsed CRD");
});
