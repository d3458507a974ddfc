import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { setUp, startedBus } from "../bus/harness.ts";
import { FENCE } from "../docs/pages.ts";
import { overNats, submitsEachEventOnce, takesEventsToSubmitted } from "../examples/requester-behaviour.ts";
import {
  aContract,
  anEvent,
  eventually,
  freshWorkspace,
  privateNats,
  ROOT,
  runCli,
  startCli,
  startProgram,
  tempDirectory,
} from "../support/index.ts";
import { builtWithGo, mustRun } from "./toolchain.ts";

const requester = await builtWithGo("examples/go/requester");
const driver = await builtWithGo("clients/go/internal/driver");
const controller = await builtWithGo("clients/go/ctrlsource/internal/controller");

it.concurrent("the README's worker installs outside the checkout, and runs against the demo", async () => {
  const readme = await readFile(join(ROOT, "clients/go/README.md"), "utf8");
  const [install, worker] = Array.from(readme.matchAll(FENCE), ({ 3: code }) => code);
  const demo = await startCli(["demo"], { env: { TMPDIR: await tempDirectory() } });
  const cwd = await tempDirectory();
  await writeFile(join(cwd, "main.go"), worker);
  const script = `go mod init example.com/worker\n${install.replace("/path/to/contractbus", '"$CHECKOUT"')}go mod tidy && go build`;
  await mustRun("sh", ["-ec", script], { cwd, env: { CHECKOUT: ROOT } });
  expect(await readFile(join(cwd, "go.mod"), "utf8")).not.toContain("k8s.io");

  await demo.printed(/Ctrl-C stops everything/, 110_000);
  const [url] = demo.output.stdout.split("Your turn")[1].match(/nats:\/\/[\d.:]+/);
  const { output } = startProgram(join(cwd, "worker"), [], { env: { CONTRACTBUS_NATS: url } });
  await eventually(() => expect(output.stderr).toMatch(/ archive-offer: gone=false contract=\S/));
  await demo.stop();
});

describe.concurrent("the requester in Go", () => {
  const workers = (...members: string[][]) =>
    overNats(members, (args: string[], options: object) => startProgram(requester, args, options));

  it("takes events to Submitted", async () => takesEventsToSubmitted(await workers([])));

  it("does so as a group of two, of which one is killed midway", async () =>
    takesEventsToSubmitted(await workers(["billing"], ["billing"])));

  it("submits each event once as a group of three, while a submit is slow and the contract keeps changing", async () =>
    submitsEachEventOnce(await workers(["billing"], ["billing"], ["billing"])));
});

it.concurrent("the bus drives a controller-runtime controller, by a record's name and by a function", async () => {
  const { admin, nats, workspace, namespace, ws } = await setUp("remote");
  const gold = { metadata: { labels: { tier: "gold" } } };
  await admin.create(anEvent("unselected", "render"));
  const event = await admin.create(anEvent("key", "render", gold));
  await ws.events.waitFor(({ name }) => name === "key");
  const program = startProgram(controller, [nats.url, workspace, "tier=gold"]);
  const [byName, render, other] = [`${namespace}/key`, "contracts/render", "contracts/other"];
  const sawLast = (expected: object) =>
    eventually(() =>
      expect(Object.fromEntries(program.jsonLines().map(({ request, phases }) => [request, phases]))).toEqual(expected),
    );

  await sawLast({ [byName]: { key: "none" }, [render]: { key: "none" } });
  await admin.create(aContract("render", { status: { phase: "Held" } }));
  await sawLast({ [byName]: { key: "Held" }, [render]: { key: "Held" } });
  await admin.patch(event, { spec: { contractRef: { name: "other" } } });
  await sawLast({ [byName]: { key: "none" }, [render]: {}, [other]: { key: "none" } });
  await admin.delete(event);
  await sawLast({ [byName]: {}, [render]: {}, [other]: {} });
  expect(await program.stop()).toMatchObject({ code: 0, stderr: "" });

  const refused = await startProgram(controller, [nats.url, workspace, "tier in gold"]).finished;
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringMatching(/invalid usage.*labels/) });
});

it.concurrent("records that are no longer served stay until their workspace, or their source, is forgotten", async () => {
  const [a, b, { url: servers }] = await Promise.all([freshWorkspace(), freshWorkspace(), privateNats()]);
  await Promise.all([a.admin.create(anEvent("kept")), b.admin.create(anEvent("dropped"))]);
  const [kept, dropped] = [a, b].map(({ namespace }) => `admin@eu.1/${namespace}`);
  const leader = (workspaces: string[]) =>
    startedBus({
      kubeconfig: a.kubeconfig,
      clusterName: "admin@eu.1",
      topics: ["events"],
      nats: { servers },
      workspaces,
    });
  const forget = async (...flags: string[]) =>
    expect(await runCli(["forget", "admin@eu.1", ...flags, "--nats", servers])).toMatchObject({ code: 0 });
  const first = await leader([kept, dropped]);
  const { child, jsonLines, printed } = startProgram(driver, [], { input: null });
  const send = (call: object) => child.stdin.write(`${JSON.stringify(call)}\n`);
  const [GLOB, ONE] = [2, 3];
  const items = (id: number) => jsonLines().flatMap((line) => (line.id === id && line.item) || []);
  const gones = () => [GLOB, ONE].map((id) => items(id).flatMap(({ change }) => (change?.gone ? change.name : [])));
  const until = (...states: string[]) =>
    eventually(() =>
      expect([GLOB, ONE].map((id) => items(id).at(-1)).map((last) => last?.reason ?? last?.type)).toEqual(states),
    );
  send({ id: 1, call: "connect", options: { servers: [servers] } });
  await printed(/"result"/);
  send({ id: GLOB, call: "watch", workspaces: "**", topic: "events" });
  send({ id: ONE, call: "watch", workspace: dropped, topic: "events" });
  await until("synced", "synced");

  await first.close();
  await until("unanswered", "unanswered");
  const second = await leader([kept]);
  await until("synced", "not-served");
  expect(gones()).toEqual([[], []]);

  await forget("--workspace", dropped);
  await eventually(() => expect(gones()).toEqual([["dropped"], ["dropped"]]));
  await second.close();
  await forget();
  await eventually(() => expect(gones()).toEqual([["dropped", "kept"], ["dropped"]]));
});
