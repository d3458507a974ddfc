import { describe, expect, it } from "vitest";
import { examineContractFields } from "../../src/doctor/contract-fields.ts";
import { examine } from "../../src/doctor/examine.ts";
import { Findings } from "../../src/doctor/findings.ts";
import { readSettings } from "../../src/settings/read.ts";
import { SETTINGS } from "../../src/settings/schema.ts";
import { createTestBus } from "../../src/testing/index.ts";
import { setUp } from "../bus/harness.ts";
import { render } from "../deploy/chart.ts";
import {
  aContract,
  anEvent,
  closedAfter,
  freshWorkspace,
  privateNats,
  runCli,
  serviceAccount,
  sharedCluster,
  tempFile,
} from "../support/index.ts";

const read = {
  spec: { agent: { name: "a" }, secretsRef: { path: "p" }, association: "x", nodeJoin: { cluster: "c" } },
  status: { grant: { role: "r" }, contract: { secretsRequested: true, networks: [{ address: "hunter2" }] } },
};
const tunnels = [{ tag: "a", server: "hunter2" }, { server: "hunter2" }];
const contract = aContract("render-07", { spec: { ...read.spec, userData: "hunter2", tunnels }, status: read.status });

describe("the preset requester", () => {
  it.each([
    ["requester", undefined],
    [["spec.userData", "requester"], "hunter2"],
  ])("adds what a requester reads, given as %j", async (contractFields, userData) => {
    const ws = closedAfter(createTestBus({ contractFields })).workspace("a");
    ws.put(contract);
    const [{ contract: seen }] = await ws.contracts.list();
    expect(seen).toMatchObject(read);
    expect([seen.spec.userData, seen.spec.tunnels]).toEqual([userData, [{ tag: "a" }, {}]]);
  });

  it("can be given in the chart's values, and so in a settings file", async () => {
    const values = { clusterName: "a", nats: { servers: ["nats://nats"] }, settings: { contractFields: "requester" } };
    const config = await tempFile("bus.yaml", (await render(values)).settings);
    expect(readSettings(SETTINGS, { config }, {}).contractFields).toEqual(["requester"]);
  });

  it("is suggested for a misspelling", () => {
    expect(() => readSettings(SETTINGS, { contractFields: ["requestor"] }, {})).toThrow("did you mean requester?");
  });
});

it("explain lists the paths that the allow-list withholds, and none of their values", async () => {
  const place = await freshWorkspace();
  await place.admin.create(contract);
  await place.admin.create(anEvent("key", "render-07"));
  const { nats } = await setUp("remote", { contractFields: ["spec.secretsRef"], leaseTtlMs: 120_000 }, place);
  const explain = async (...args) => (await runCli(["explain", place.workspace, ...args, "--nats", nats.url])).stdout;
  const [text, json] = await Promise.all([explain("key"), explain("render-07", "--topic", "contracts", "--json")]);
  const paths = [
    ...["spec.agent", "spec.association", "spec.nodeJoin", "spec.tunnels.server", "spec.userData"],
    ...["status.contract.networks", "status.contract.secretsRequested", "status.grant"],
  ];
  expect(JSON.parse(json).withheld).toEqual(paths);
  expect(text).toContain(paths.join(", "));
  expect(text + json).not.toMatch(/hunter2|whole record/);
});

describe("doctor", () => {
  async function warnings(options, ...contractFields) {
    const findings = await examine({ ...options, contractFields, nats: { servers: (await privateNats()).url } });
    return findings
      .filter(({ check, result }) => check === "fields" && result === "warning")
      .map(({ detail }) => detail);
  }

  it("warns of each path that the shipped CRD lacks, with the bus's own RBAC", async () => {
    const rule = { apiGroups: ["socialweb.computer"], resources: ["*"], verbs: ["list", "watch"] };
    const { kubeconfig } = await serviceAccount(await sharedCluster(), [rule]);
    const right = ["requester", "spec.agent.name", "spec.tunnels[].server", "metadata.annotations.a"];
    expect(await warnings({ kubeconfig }, ...right, "spec.agnet", "metadata.finaliser", "spec.mem.size")).toEqual([
      "the CRD's schema has no path spec.agnet, though it keeps unknown fields: did you mean spec.agent?",
      "the CRD's schema has no path metadata.finaliser: did you mean metadata.finalizers?",
      "the CRD's schema has no path spec.mem.size: check --contract-fields",
    ]);
  });

  async function foundBy(request, ...fields) {
    const findings = new Findings("source", String);
    await examineContractFields({ request }, fields, findings);
    return findings.all.map(({ result, detail }) => `${result}: ${detail}`);
  }

  it("goes by the schema that the server has, where that keeps no unknown field", async () => {
    const contracts = {
      "x-kubernetes-group-version-kind": [{ kind: "ComputeContract" }],
      properties: { spec: { properties: { gpus: { type: "integer" } } } },
    };
    const request = async () => ({ components: { schemas: { contracts } } });
    expect(await foundBy(request, "spec.gpus")).toEqual(["ok: each path of --contract-fields fits the CRD's schema"]);
    expect(await foundBy(request, "spec.agent")).toEqual([
      "warning: the CRD's schema has no path spec.agent: check --contract-fields",
    ]);
  });

  it("says so where it has to go by the shipped CRD", async () => {
    expect(await foundBy(() => Promise.reject(new Error("not found")), "spec.agnet")).toEqual([
      expect.stringMatching(
        /^warning: .* deploy\/crds \(the server's cannot be read: not found\) has no path spec.agnet/,
      ),
    ]);
  });
});
