import { beforeAll, describe, expect, it } from "vitest";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { ApiError } from "../../internal/kube/api-error.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { setUp } from "../bus/harness.ts";
import { anEvent, captureLogs, closedAfter, freshWorkspace, serviceAccount, sharedCluster } from "../support/index.ts";
import { aSpec, behavesAsWrites, codeOf, writesToACluster } from "./behaviour.ts";
import { beforePatch, meddledWriter } from "./meddling.ts";

describe.each(["embedded", "remote"] as const)("%s writes", writesToACluster);

describe("writes of a cluster-scoped kind", () => {
  let place;
  beforeAll(async () => {
    const { name, kubeconfig, admin } = await sharedCluster("Cluster");
    place = await setUp("embedded", {}, { workspace: name, kubeconfig, admin });
  });

  behavesAsWrites(() => place);
});

describe("writes in memory", () => {
  behavesAsWrites(() => {
    const ws = closedAfter(createTestBus()).workspace("eu-1/team-a");
    const get = async ({ metadata }) =>
      (await ws.events.get(metadata.name))?.event ?? Promise.reject(Object.assign(new Error(), { status: 404 }));
    const merged = (a, b) =>
      b?.constructor === Object
        ? { ...a, ...Object.fromEntries(Object.keys(b).map((key) => [key, merged(a?.[key], b[key])])) }
        : b;
    const patch = async (event, changes) => ws.put(merged(await get(event), changes));
    const patchStatus = (event, status) => patch(event, { status });
    return { ws, admin: { get, patch, patchStatus, create: async (object) => ws.put(object) } };
  });
});

it("needs the documented RBAC and no more, and shows a refusal's cause to the operator alone", async () => {
  const given = await freshWorkspace();
  const apiGroups = [CONTRACT_EVENTS.group];
  const read = { apiGroups, resources: ["contractevents", "computecontracts"], verbs: ["list", "watch"] };
  const account = await serviceAccount(given.cluster, [read]);
  const logs = captureLogs();
  const { ws } = await setUp(
    "remote",
    { allowWrites: true, kubeconfig: account.kubeconfig, logger: logs.logger },
    given,
  );

  for (const name of ["a", "b"]) {
    const error = await ws.events.create({ name, spec: aSpec() }).catch((thrown) => thrown);
    expect(error.code).toBe("forbidden");
    expect(error.message).not.toContain(account.name);
  }
  expect(logs.matching(/a write failed/).map(({ cause }) => cause)).toEqual([expect.stringContaining(account.name)]);

  await account.setRules([
    read,
    { apiGroups, resources: ["contractevents"], verbs: ["get", "create", "patch", "delete"] },
    { apiGroups, resources: ["contractevents/status"], verbs: ["patch"] },
  ]);
  await ws.events.create({ name: "a", spec: aSpec(), status: { phase: "Received" } });
  await ws.events.apply({ name: "a", spec: aSpec({ tag: "b" }) });
  await ws.events.setOwner({ name: "a" }, { name: "c", uid: "1" });
  await ws.events.setStatus({ name: "a" }, { phase: "Pending" });
  await ws.events.delete({ name: "a" });
});

describe("between a write's read and its patch", () => {
  /** A real source, on which `meddle` runs before each patch. */
  async function meddled(meddle) {
    const place = await freshWorkspace();
    const { write, methods } = await meddledWriter(
      place,
      beforePatch(() => meddle(place.admin)),
    );
    return {
      ...place,
      write,
      methods,
      event: await place.admin.create(anEvent("e", "c", { status: { phase: "Pending" } })),
    };
  }
  const changes = [
    ["set-status", { status: { phase: "Failed" } }],
    ["set-owner", { contract: { name: "c", uid: "1" } }],
  ];

  it.each(changes)("a deletion makes %s not-found", async (verb, change) => {
    const { write, admin } = await meddled((admin) => admin.delete(anEvent("e")));
    expect(await codeOf(write(verb, { name: "e", ...change }))).toBe("not-found");
    expect(await admin.list(anEvent("e"))).toEqual([]);
  });

  it.each(changes)("a successor makes %s a conflict", async (verb, change) => {
    let successor;
    const { write, admin, event } = await meddled(async (admin) => {
      await admin.delete(anEvent("e"));
      successor = await admin.create(anEvent("e", "c"));
    });
    expect(await codeOf(write(verb, { name: "e", uid: event.metadata.uid, ...change }))).toBe("conflict");
    expect(await admin.get(event)).toEqual(successor);
  });

  it.each([
    ["apply", { spec: aSpec() }],
    ["apply", { spec: anEvent("e", "c").spec }],
    ["set-status", { status: { phase: "Failed" } }],
    ["set-status", { status: { phase: "Pending" } }],
  ])("another write makes a conditional %s a conflict, whether or not it changes anything", async (verb, change) => {
    let changed;
    const { write, admin, event } = await meddled(async (admin) => {
      changed = await admin.patch(anEvent("e"), { metadata: { labels: { a: "1" } } });
    });
    expect(await codeOf(write(verb, { name: "e", ifVersion: event.metadata.resourceVersion, ...change }))).toBe(
      "conflict",
    );
    expect(await admin.get(event)).toEqual(changed);
  });

  it("a deletion makes a conditional apply a conflict", async () => {
    const { write, admin, event } = await meddled((admin) => admin.delete(anEvent("e")));
    const body = { name: "e", ifVersion: event.metadata.resourceVersion, spec: aSpec() };
    expect(await codeOf(write("apply", body))).toBe("conflict");
    expect(await admin.list(event)).toEqual([]);
  });

  it("an unchanged status sends no patch", async () => {
    const { write, methods } = await meddled(() => {});
    await write("set-status", { name: "e", status: { phase: "Pending" } });
    expect(methods).toEqual(["GET"]);
  });

  it("races that never end make the write unavailable at its deadline", async () => {
    const { write } = await meddled(() => {
      throw new ApiError("modified", { status: 409 });
    });
    expect(await codeOf(write("set-status", { name: "e", status: {} }, AbortSignal.timeout(200)))).toBe("unavailable");
  });
});
