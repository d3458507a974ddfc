import { expect, it } from "vitest";
import { setUp } from "../bus/harness.ts";
import { startStandIn } from "../kube/kcp/stand-in.ts";
import { boundWorkspace, publishedBusOn } from "../kube/kcp/test-kcp.ts";
import { aContract, freshWorkspace, runCli, startCli } from "../support/index.ts";

it("get, watch and explain tell a kcp workspace that binds nothing from one that is empty", async () => {
  const kcp = await startStandIn();
  await boundWorkspace(kcp, "root:prod");
  const env = { CONTRACTBUS_NATS: (await publishedBusOn(kcp, { leaseTtlMs: 120_000 })).nats.url };
  const [empty, unbound, explained, watching] = await Promise.all([
    runCli(["get", "root:prod"], { env }),
    runCli(["get", "root:prdo"], { env }),
    runCli(["explain", "root:prdo", "key"], { env }),
    startCli(["watch", "root:prdo", "--json"], { env }),
  ]);
  const message = 'no such workspace is known: "root:prdo" does not exist, or does not bind the export; check its name';
  expect(empty).toMatchObject({ code: 0, stdout: "", stderr: "There are no events.\n" });
  expect(unbound).toMatchObject({ code: 0, stdout: "", stderr: `warning: ${message}\n` });
  expect(explained.stdout).toContain(message);
  await watching.printed(/no such workspace is known/);
});

it("get tells a namespace of which the bus holds nothing from one that only lacks events", async () => {
  const place = await freshWorkspace();
  await place.admin.create(aContract("render-07"));
  const misspelt = `${place.workspace}x`;
  const { nats } = await setUp("remote", { workspaces: [place.workspace, misspelt], leaseTtlMs: 120_000 }, place);
  const [known, unknown] = await Promise.all([
    runCli(["get", place.workspace, "--contract", "render-70", "--nats", nats.url]),
    runCli(["get", misspelt, "--json", "--nats", nats.url]),
  ]);
  expect(known).toMatchObject({ code: 0, stderr: 'There are no events of the contract "render-70".\n' });
  expect(unknown).toMatchObject({ code: 0, stdout: "", stderr: expect.stringContaining("no such workspace is known") });
});
