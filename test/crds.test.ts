import { expect, test } from "vitest";
import {
  aContract,
  anEvent,
  findProgram,
  freshWorkspace,
  runProgram,
  sharedCluster,
  tempDirectory,
  uniqueName,
} from "./support/index.ts";

test("the CRDs keep unknown fields and enum values, at any depth", async () => {
  const { admin } = await freshWorkspace();
  const spec = { computeKind: "wasm", policy: { any: [1] }, tunnels: [{ tag: "ssh", shell: true }] };
  const status = { phase: "Paused", contract: { winner: { did: "did:web:a.example", rank: 1 } } };
  expect(await admin.create(aContract("c", { spec, status }))).toMatchObject({ spec, status });
});

test("the CRDs refuse a known field of the wrong type", async () => {
  const { admin } = await freshWorkspace();
  await expect(admin.create(aContract("c", { spec: { cpus: "two" } }))).rejects.toMatchObject({ status: 422 });
});

test("status is a subresource: writing it leaves the generation alone", async () => {
  const { admin } = await sharedCluster("Cluster");
  const event = await admin.create(anEvent(uniqueName(), "c"));
  expect(event.metadata).not.toHaveProperty("namespace");
  expect(await admin.patch(event, { status: { phase: "Failed" } })).not.toHaveProperty("status");
  expect(await admin.patchStatus(event, { phase: "Received" })).toMatchObject({
    metadata: { generation: 1 },
    status: { phase: "Received" },
  });
  await admin.delete(event);
});

test("kubectl shows an event's contract and phase", async () => {
  const { admin, kubeconfig, namespace } = await freshWorkspace();
  await admin.create(anEvent("key", "render-07", { status: { phase: "Received" } }));
  const args = [
    "--kubeconfig",
    kubeconfig,
    "--cache-dir",
    await tempDirectory(),
    "-n",
    namespace,
    "get",
    "contractevents",
  ];
  const { stdout } = await runProgram(await findProgram("kubectl"), args);
  expect(stdout).toMatch(/NAME +CONTRACT +DIRECTION +NSID +TAG +PHASE +AGE\nkey +render-07 .* Received/);
});
