import { expect, it } from "vitest";
import { examine } from "../../src/doctor/examine.ts";
import { connect, createBus } from "../../src/index.ts";
import { startedBus } from "../bus/harness.ts";
import { captureLogs, closedAfter, freshWorkspace, privateNats, runCli, sharedCluster } from "../support/index.ts";

const nats = await privateNats();

const permissions = async (...workspaces: string[]) => {
  const flags = workspaces.flatMap((workspace) => ["--workspace", workspace]);
  return JSON.parse((await runCli(["permissions", "--json", "--writes", ...flags])).stdout);
};

it("permissions grants each workspace that is named and no other, with an inbox of that set's own", async () => {
  const [a, b, c] = await Promise.all([freshWorkspace(), freshWorkspace(), freshWorkspace()]);
  const [both, reversed, one] = await Promise.all([
    permissions(a.workspace, b.workspace),
    permissions(b.workspace, a.workspace, b.workspace),
    permissions(a.workspace),
  ]);
  expect(reversed).toEqual(both);
  expect(one.inboxPrefix).toBe(`_INBOX.contractbus.workspace.${a.workspace}`);
  expect(both.inboxPrefix).toMatch(/^_INBOX\.contractbus\.workspaces\.\w+$/);

  const users = [
    { user: "bus", password: "bus" },
    { user: "both", password: "both", permissions: both.permissions },
  ];
  const { url: servers } = await privateNats({ config: `authorization { users: ${JSON.stringify(users)} }` });
  const workspaces = [a, b, c].map(({ workspace }) => workspace);
  await startedBus({ kubeconfig: a.kubeconfig, workspaces, allowWrites: true, nats: { servers, ...users[0] } });
  const client = closedAfter(await connect({ servers, user: "both", password: "both", inboxPrefix: both.inboxPrefix }));
  for (const { workspace } of [a, b]) {
    const { events } = client.workspace(workspace);
    await events.create({ name: "e", spec: {} });
    expect(await events.waitFor(() => true)).toMatchObject({ workspace, name: "e" });
  }
  const foreign = client.workspace(c.workspace).events;
  await expect(foreign.create({ name: "e", spec: {} })).rejects.toMatchObject({ code: "forbidden" });
  expect((await foreign.watch().next()).value).toEqual({
    type: "stale",
    reason: "forbidden",
    detail: expect.stringContaining(`contractbus.status.${c.workspace}.events`),
    permanent: true,
  });
});

it.concurrent.each([
  ["permissions --serve --bus one --bus two", 2, "--bus is given twice, with different values"],
  ["get a --topic events --topic cache", 2, "--topic is given twice"],
  ["status --token=hunter2 --token=hunter3", 2, "--token is given twice"],
  ["status --tls --tls=false", 2, "--tls is given twice"],
  ["permissions --workspace --writes", 2, "--workspace needs a value before --writes"],
  ["help get watch", 2, "help takes one command's name"],
  ["permissions --workspace a,b --bus one --bus one", 0, "repeat --workspace to grant several"],
  ["groups --remove 1 --json --group-key hunter2 --bus !", 2, /--group-key has no effect.*\n.*--json has no effect/],
])("contractbus %s says what it would drop", async (line, code, message) => {
  const result = await runCli(line.split(" "), { env: { CONTRACTBUS_NATS: nats.url } });
  expect(result.stderr).toMatch(message);
  expect(result.stderr).not.toContain("hunter");
  expect(result.code).toBe(code);
});

it("the bus and doctor warn of an option that has no effect, but not of a default that is written out", async () => {
  const { kubeconfig } = await sharedCluster();
  const options = {
    kubeconfig,
    nats: { servers: nats.url },
    workersMode: "pod",
    vllmSelector: "a=b",
    cacheIntervalMs: 50,
  };
  const warnings = [
    "--vllm-selector has no effect unless --topics has engines",
    "--cache-interval has no effect unless --cache-snapshot-url is given",
  ];
  const logs = captureLogs();
  closedAfter(createBus({ ...options, logger: logs.logger }));
  expect(logs.matching(/no effect/).map(({ msg }) => msg)).toEqual(warnings);
  expect((await examine(options)).filter(({ check }) => check === "no effect").map(({ detail }) => detail)).toEqual(
    warnings,
  );
});

it.each([{ workspaces: ["shraed/*"] }, { workspaces: ["shared/other"], namespaces: ["default"] }])(
  "doctor warns that %o leaves nothing to serve",
  async (scope) => {
    const { kubeconfig } = await sharedCluster();
    expect(await examine({ kubeconfig, nats: { servers: nats.url }, ...scope })).toContainEqual(
      expect.objectContaining({
        result: "warning",
        detail: expect.stringContaining("shared: --workspaces matches nothing"),
      }),
    );
  },
);
