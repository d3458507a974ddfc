// The router, and what the Python client does on real servers beyond the conformance suite.
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { nkeys } from "@nats-io/transport-node";
import { expect, test } from "vitest";
import { startedBus } from "../bus/harness.ts";
import { Operator, userJwt } from "../client/servers.ts";
import { aModel, anEndpoint, aSlice, workerMetadata, workerMetadataCrd } from "../discovery/builders.ts";
import {
  anEvent,
  eventually,
  freshWorkspace,
  privateNats,
  proxiedNats,
  ROOT,
  runCli,
  startProgram,
  tempFile,
} from "../support/index.ts";
import { pythonWithClient } from "./toolchain.ts";

const python = await pythonWithClient();

/** Runs Python that has a `bus`, and can `show` what a topic tells. Its lines after the first are indented by four. */
function startScript(options: object, body: string) {
  const script = `import asyncio, json, sys, contractbus
async def show(label, topic):
  async for item in topic.watch():
    print(label, type(item).__name__, getattr(item, "name", None) or getattr(item, "reason", ""), flush=True)
async def main():
  async with contractbus.connect(**json.loads(sys.argv[1])) as bus:
    ${body}
asyncio.run(main())`;
  return startProgram(python, ["-u", "-c", script, JSON.stringify(options)]);
}

test.concurrent("the router takes turns among a model's workers as they come and go, and outlives the bus", async () => {
  const [{ admin, workspace, kubeconfig }, nats] = await Promise.all([freshWorkspace(), privateNats()]);
  await admin.installCrd(workerMetadataCrd());
  const env = { CONTRACTBUS_NATS: nats.url };
  const router = startProgram(python, [join(ROOT, "examples/python/router.py"), workspace, "0"], { env });
  const [, port] = await router.printed(/listening on port (\d+)\n/);
  const route = (model: string) => fetch(`http://127.0.0.1:${port}/route?model=${model}`);
  const next = async () => (await (await route("tiny")).json()).transport.tcp;
  const register = (name: string, more: object = { model_cards: { only: aModel() } }) =>
    admin.apply(
      workerMetadata(name, { data: { endpoints: { only: anEndpoint({ transport: { tcp: name } }) }, ...more } }),
    );
  expect((await route("tiny")).status).toBe(503);

  await Promise.all([admin.apply(aSlice("s", ["a", "b"])), register("a"), register("b", {})]);
  const bus = await startedBus({
    kubeconfig,
    workspaces: [workspace],
    topics: ["workers"],
    nats: { servers: nats.url },
  });
  await router.printed(/synced/);
  expect([await next(), await next()]).toEqual(["a", "a"]);
  expect((await route("other")).status).toBe(404);

  await register("b");
  await router.printed(/b serves \['tiny'\]/);
  expect([await next(), await next()].sort()).toEqual(["a", "b"]);

  await admin.apply(aSlice("s", [{ name: "a", ready: false }, "b"]));
  await router.printed(/a is gone/);
  await bus.close();
  await router.printed(/a is gone.*stale/s);
  expect([await next(), await next()]).toEqual(["b", "b"]);
  expect((await route("other")).status).toBe(503);
  expect(await router.stop("SIGINT")).toMatchObject({ code: 0, stderr: "" });
});

test.concurrent("the records of a workspace that is no longer served stay until it, or its source, is forgotten", async () => {
  const [a, b, { url: servers }] = await Promise.all([freshWorkspace(), freshWorkspace(), privateNats()]);
  await Promise.all([a.admin.create(anEvent("kept")), b.admin.create(anEvent("dropped"))]);
  const [kept, dropped] = [a, b].map(({ namespace }) => `eu/${namespace}`);
  const options = { kubeconfig: a.kubeconfig, clusterName: "eu", topics: ["events"], nats: { servers } };
  const first = await startedBus({ ...options, workspaces: [kept, dropped] });
  const { printed, output } = startScript(
    { servers },
    `print(*await bus.workspaces("**").names())
    await asyncio.gather(show("glob", bus.workspaces("**").events), show("one", bus.workspace("${dropped}").events))`,
  );
  await Promise.all([printed(/glob Synced/), printed(/one Synced/)]);
  expect(output.stdout.split("\n")[0]).toBe([kept, dropped].sort().join(" "));

  await first.close();
  const second = await startedBus({ ...options, workspaces: [kept] });
  await Promise.all([printed(/glob Stale.*glob Synced/s), printed(/one Stale not-served/)]);
  expect(output.stdout).not.toContain("Gone");

  await runCli(["forget", "eu", "--workspace", dropped, "--nats", servers]);
  await Promise.all([printed(/glob Gone dropped/), printed(/one Gone dropped/)]);
  expect(output.stdout).not.toContain("Gone kept");

  await second.close();
  await runCli(["forget", "eu", "--nats", servers]);
  await printed(/glob Gone kept/);
  expect(output.stderr).toBe("");
});

test.concurrent("a credentials file is read again for each attempt to connect, and may hold a bearer JWT alone", async () => {
  const operator = new Operator();
  const [nats, { workspace, kubeconfig }] = await Promise.all([
    privateNats({ config: operator.config() }),
    freshWorkspace(),
  ]);
  const [own, creds] = await Promise.all(["bus", "user"].map((name) => tempFile(name, operator.creds())));
  await startedBus({
    kubeconfig,
    workspaces: [workspace],
    topics: ["events"],
    nats: { servers: nats.url, creds: own },
  });
  const { proxy, url } = await proxiedNats(nats);
  const { printed } = startScript({ servers: url, creds }, `await show("", bus.workspace("${workspace}").events)`);
  await printed(/Synced/);

  await rm(creds);
  proxy.cut();
  await printed(/reconnecting to NATS failed: cannot read .* for creds/);
  await writeFile(creds, userJwt(operator.account, nkeys.createUser().getPublicKey(), { bearer_token: true }));
  await printed(/Stale unanswered.*Synced/s);
});

test.concurrent("a wrong inbox prefix is named, and no write is sent whose reply could not be heard", async () => {
  const users = [{ user: "tenant", password: "tenant", permissions: { subscribe: "_INBOX.tenant.>" } }];
  const nats = await privateNats({ config: `authorization ${JSON.stringify({ users })}` });
  const { finished } = startScript(
    { servers: nats.url, user: "tenant", password: "tenant" },
    `events = bus.workspace("eu/a").events
    print(*map(repr, await asyncio.gather(events.list(), events.delete("e"), return_exceptions=True)), sep="\\n")`,
  );
  expect((await finished).stdout.trim().split("\n")).toEqual([
    expect.stringMatching(/^StaleError.*inbox_prefix.*'forbidden'\)$/),
    expect.stringMatching(/^CommandError.*was not made.*inbox_prefix.*'forbidden'\)$/),
  ]);
  await eventually(async () =>
    expect(await (await fetch(`${nats.monitorUrl}/varz`)).json()).toMatchObject({ in_msgs: 0 }),
  );
});

test.concurrent("a member with one slot works for both sources of a glob, and gets the trace of its own write", async () => {
  const [{ admin, namespace, kubeconfig }, { url: servers }] = await Promise.all([freshWorkspace(), privateNats()]);
  const names = Array.from({ length: 20 }, (_, index) => `e${index}`);
  await Promise.all(names.map((name) => admin.create(anEvent(name))));
  const options = {
    kubeconfig,
    workspaces: [`*/${namespace}`],
    topics: ["events"],
    allowWrites: true,
    nats: { servers },
  };
  await Promise.all(["eu", "us"].map((clusterName) => startedBus({ ...options, clusterName })));
  const { output, printed } = startScript(
    { servers },
    `from opentelemetry import trace
    work = lambda change: print(change.workspace[:2], change.name, trace.get_current_span().get_span_context().trace_id)
    async with bus.workspaces("*/${namespace}").events.observe(work, group="g", concurrency=1) as member:
      await member.synced()
      with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(77, 1, False, trace.TraceFlags(1)))):
        await bus.workspace("eu/${namespace}").events.create("traced", {})
      await member.wait_closed()`,
  );
  await Promise.all([printed(/eu traced/), printed(/us traced/)]);
  const expected = ["eu", "us"].flatMap((source) => [
    ...names.map((name) => `${source} ${name} 0`),
    `${source} traced 77`,
  ]);
  expect(output.stdout.trim().split("\n").sort()).toEqual(expected.sort());
  expect(output.stderr).toBe("");
});
