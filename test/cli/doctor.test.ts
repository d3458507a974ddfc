import { jetstreamManager } from "@nats-io/jetstream";
import { connect } from "@nats-io/transport-node";
import { beforeAll, describe, expect, it } from "vitest";
import { examine } from "../../src/doctor/examine.ts";
import { createBus } from "../../src/index.ts";
import {
  closedAfter,
  freePort,
  kubeconfigFile,
  privateNats,
  runCli,
  serviceAccount,
  sharedCluster,
  uniqueName,
} from "../support/index.ts";
import { natsWithUsers } from "./nats-users.ts";

const reading = (verbs = ["list", "watch"]) => [
  { apiGroups: ["socialweb.computer"], resources: ["contractevents", "computecontracts"], verbs },
];

let cluster, whole, open, guarded, reader;

beforeAll(async () => {
  [cluster, whole, open, guarded] = await Promise.all([
    sharedCluster(),
    sharedCluster("Cluster"),
    privateNats(),
    natsWithUsers({ bus: { kind: "bus" }, operator: { kind: "operator" } }),
  ]);
  reader = await serviceAccount(cluster, reading());
});

const withAccess = async (changes) => ({
  kubeconfig: await kubeconfigFile({ shared: { ...cluster.access, ...changes } }),
});

async function withStream(configOf) {
  const bus = uniqueName("b");
  const connection = closedAfter(await connect({ servers: open.url }));
  await (await jetstreamManager(connection)).streams.add(configOf(bus));
  return { nats: { servers: open.url, bus } };
}

describe("doctor", () => {
  it("passes the least RBAC and NATS permissions that work, and changes nothing", async () => {
    const { code, stdout } = await runCli(["doctor", "--kubeconfig", reader.kubeconfig, ...guarded.flagsOf("bus")]);
    expect(stdout).toMatch(/^ +ok +RBAC +may list, watch contractevents/m);
    expect(stdout).toMatch(/^ +ok +stream +CONTRACTBUS does not exist yet/m);
    expect(stdout).not.toMatch(/failed|warning/);
    expect(code).toBe(0);

    const options = { kubeconfig: reader.kubeconfig, workspaces: ["shared/none"], nats: guarded.optionsOf("bus") };
    const bus = closedAfter(createBus(options));
    await bus.start();
    for (const _ of [1, 2]) {
      expect(await examine(options)).toContainEqual(
        expect.objectContaining({ detail: "CONTRACTBUS fits, and holds 1 message" }),
      );
    }
    expect(bus.readiness().ready).toBe(true);
  });

  it("reports a cluster and NATS together, and exits 1", async () => {
    const { code, stdout, stderr } = await runCli(["doctor", "--json", "--nats", `127.0.0.1:${await freePort()}`]);
    const findings = stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
    expect(findings).toMatchObject([
      { check: "kubeconfig", result: "failed" },
      { area: "NATS", result: "failed" },
    ]);
    expect({ code, stderr }).toEqual({ code: 1, stderr: "contractbus: 2 checks failed\n" });
  });

  it.concurrent.each([
    ["a missing context", async () => ({ contexts: ["staging"] }), "kubeconfig", /staging/],
    [
      "a dead API server",
      async () => withAccess({ url: `https://127.0.0.1:${await freePort()}` }),
      "API server",
      /connection was refused/,
    ],
    ["another cluster's CA", () => withAccess({ url: whole.access.url }), "API server", /certificate-authority/],
    ["a bad token", () => withAccess({ token: "expired" }), "API server", /credentials/],
    [
      "a missing CRD",
      async () => ({ kubeconfig: whole.kubeconfig, topics: ["workers"] }),
      "kind",
      /dynamoworkermetadatas.* is not installed/,
    ],
    [
      "namespaces with cluster-scoped CRDs",
      async () => ({ kubeconfig: whole.kubeconfig, namespaces: ["a"] }),
      "kind",
      /cluster-scoped.*drop --namespaces/,
    ],
    [
      "no watch verb",
      async () => ({ kubeconfig: (await serviceAccount(cluster, reading(["list"]))).kubeconfig }),
      "RBAC",
      /^may not watch co/,
    ],
    [
      "a Role in one namespace of two",
      async () => ({
        kubeconfig: (await serviceAccount(cluster, reading(), "default")).kubeconfig,
        namespaces: ["default", "b"],
      }),
      "RBAC",
      /^may not list, watch \S+ in b: /,
    ],
    [
      "writes on read-only RBAC",
      async () => ({ kubeconfig: reader.kubeconfig, allowWrites: true }),
      "RBAC",
      /^may not get, create, patch, delete contractevents\S+; patch contractevents\S+\/status/,
    ],
    ["--kcp-export on plain Kubernetes", async () => ({ kcpExport: "contracts" }), "kcp", /no kcp workspace/],
    [
      "a wrong NATS password",
      async () => ({ nats: { ...guarded.optionsOf("bus"), password: "wrong" } }),
      "connection",
      /refused the login/,
    ],
    [
      "no JetStream",
      async () => ({ nats: { servers: (await privateNats({ jetstream: false })).url } }),
      "server",
      /JetStream off/,
    ],
    ["three replicas on one server", async () => ({ streamReplicas: 3 }), "server", /3 (stream )?replicas/],
    [
      "an operator's credential",
      async () => ({ nats: guarded.optionsOf("operator") }),
      "permissions",
      /^may not publish contractbus\.state\.\*/,
    ],
    [
      "a missing inbox prefix",
      async () => ({ nats: { ...guarded.optionsOf("bus"), inboxPrefix: undefined } }),
      "permissions",
      /^may not subscribe to _INBOX/,
    ],
    [
      "a stream that keeps history",
      () => withStream((bus) => ({ name: bus.toUpperCase(), subjects: [`${bus}.state.>`, `${bus}.epoch`] })),
      "stream",
      /max_msgs_per_subject must be 1/,
    ],
    [
      "another stream on its subjects",
      () => withStream((bus) => ({ name: "ALL", subjects: [`${bus}.>`] })),
      "stream",
      /the stream ALL holds/,
    ],
    [
      "a name that another cluster has",
      async () => {
        const nats = { servers: open.url, bus: "taken" };
        await closedAfter(createBus({ kubeconfig: whole.kubeconfig, clusterName: "shared", nats })).start();
        return { nats };
      },
      "names",
      /belongs to another cluster/,
    ],
  ])("names the cause with %s", async (_, broken, check, cause) => {
    const findings = await examine({
      kubeconfig: cluster.kubeconfig,
      nats: { servers: open.url, bus: uniqueName("b") },
      ...(await broken()),
    });
    const failures = findings.filter(({ result }) => result === "failed");
    expect(failures.length).toBeGreaterThan(0);
    for (const failure of failures) expect(failure).toMatchObject({ check, detail: expect.stringMatching(cause) });
  });
});
