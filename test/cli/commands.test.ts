import { createServer } from "node:net";
import { beforeAll, describe, expect, it } from "vitest";
import {
  aContract,
  anEvent,
  cleanUp,
  eventually,
  freePort,
  freshWorkspace,
  privateNats,
  runCli,
  startCli,
  tempFile,
} from "../support/index.ts";

const HOSTILE = "\x1b]0;title\x07\u009b2J\u202e";
const UNSAFE = /[^\P{C}\n]/u;

async function serve(args, options?) {
  const server = await startCli(["serve", "--http", "127.0.0.1:0", ...args], options);
  const [, url] = await server.printed(/(http:\/\/127\.0\.0\.1:\d+)/);
  return { ...server, url, statusOf: async (path) => (await fetch(url + path)).status };
}

describe("with a bus that runs", () => {
  let nats, workspace, admin, server, env;

  beforeAll(async () => {
    const fresh = await freshWorkspace();
    ({ workspace, admin } = fresh);
    nats = await privateNats();
    env = { CONTRACTBUS_NATS: nats.url };
    await admin.create(aContract("render-07", { status: { phase: "Held" } }));
    await admin.create(anEvent("key", "render-07"));
    await admin.create(anEvent("stray", HOSTILE, { spec: { nsid: HOSTILE } }));
    const config = await tempFile("bus.yaml", `kubeconfig: ${fresh.kubeconfig}\nworkspaces: ["${workspace}"]\n`);
    server = await serve(["--config", config], { env });
    await server.printed(/"msg":"ready"/);
  });

  it("serve answers its probes, with the bus's metrics and the process's", async () => {
    expect(await (await fetch(`${server.url}/readyz?verbose`)).json()).toMatchObject({
      ready: true,
      sources: [{ name: "shared", topics: [{ topic: "events", state: "synced" }, { topic: "contracts" }] }],
    });
    const metrics = await (await fetch(`${server.url}/metrics`)).text();
    expect(metrics).toMatch(/^contractbus_records\{.*topic="events".*\} 2$/m);
    expect(metrics).toMatch(/^process_resident_memory_bytes \d+$/m);
    expect(await server.statusOf("/")).toBe(404);
    expect((await fetch(`${server.url}/healthz`, { method: "POST" })).status).toBe(405);
  });

  it("get prints a plain table, and nothing that could drive a terminal", async () => {
    const { code, stdout } = await runCli(["get", "shared/*"], { env });
    const [headings, key, stray] = stdout.split("\n");
    expect(code).toBe(0);
    expect(key.split(/ +/)).toEqual([workspace, "key", "render-07", "-", "Held", "outbound", "guest.publicKey"]);
    expect(key.indexOf("Held")).toBe(headings.indexOf("CONTRACT-PHASE"));
    expect(stray).toContain("\\u001b]0;title");
    expect(stdout).not.toMatch(UNSAFE);
  });

  it("get --json gives programs the very text, and loads nothing of Kubernetes or the server", async () => {
    const hooks = `export function load(url, context, next) {
      if (/kubernetes\\/client|internal\\/kube\\/|prom-client/.test(url)) throw new Error("loaded " + url);
      return next(url, context);
    }`;
    const register = `import { register } from "node:module"; register(${JSON.stringify(await tempFile("hooks.mjs", hooks))}, "file:///");`;
    const guarded = { env: { ...env, NODE_OPTIONS: `--import ${await tempFile("register.mjs", register)}` } };
    const [{ stdout, stderr }, serving] = await Promise.all([
      runCli(["get", workspace, "--json", "--contract", ""], guarded),
      runCli(["serve"], guarded),
    ]);
    expect(stderr).toBe("");
    expect(stdout).not.toMatch(UNSAFE);
    expect(JSON.parse(stdout)).toMatchObject({ type: "change", change: { event: { spec: { nsid: HOSTILE } } } });
    expect(serving.stderr).toContain("loaded file:");
  });

  it("get exits 1 with the reason when the state cannot be known", async () => {
    const [off, nowhere] = await Promise.all([
      runCli(["get", workspace, "--topic", "workers"], { env }),
      runCli(["get", "nowhere", "--timeout", "1s"], { env }),
    ]);
    expect(off).toMatchObject({ code: 1, stdout: "", stderr: expect.stringContaining("(not-served)") });
    expect(nowhere).toMatchObject({ code: 1, stderr: expect.stringContaining('cannot read events of "nowhere"') });
  });

  it("get and watch take filters, and watch shows a record that stops matching", async () => {
    const gold = await admin.create(anEvent("gold", "other", { metadata: { labels: { tier: "gold" } } }));
    const watching = await startCli(["watch", workspace, "-l", "tier in (gold)"], { env });
    await watching.printed(/gold +other/);
    const get = (...flags) => runCli(["get", workspace, ...flags], { env });
    const [held, none, wrong] = await Promise.all([
      get("--json", "--field-selector", "contract.status.phase=Held", "--shard", "0/1"),
      get("--selector", "tier=gold", "--shard", `0/${2 ** 32}`),
      get("--field-selector", `name${HOSTILE}`),
    ]);
    expect(JSON.parse(held.stdout).change.name).toBe("key");
    expect(none).toMatchObject({ code: 0, stdout: "", stderr: "There are no matching events.\n" });
    expect(wrong).toMatchObject({ code: 2, stderr: expect.stringContaining("--field-selector: at position 6, ") });
    expect(wrong.stderr).not.toMatch(UNSAFE);

    await admin.patch(gold, { metadata: { labels: { tier: "tin" } } });
    await watching.printed(/gold +other +unmatched/);
    expect((await watching.stop("SIGINT")).stdout).not.toContain("render-07");
    await admin.delete(gold);
  });

  it("watch prints the replay, synced and then changes, until Ctrl-C or a closed pipe", async () => {
    const args = ["watch", workspace, "--contract", "render-07"];
    const [text, json] = await Promise.all([startCli(args, { env }), startCli([...args, "--json"], { env })]);
    await Promise.all([text.printed(/synced/), json.printed(/synced/)]);
    const late = await admin.create(anEvent("late", "render-07"));
    await Promise.all([text.printed(/late/), json.printed(/"late".*\n/)]);
    expect(json.output.stdout.match(/^\{"type":"\w+"/gm)).toEqual([
      '{"type":"change"',
      '{"type":"synced"',
      '{"type":"change"',
    ]);

    json.child.stdout.destroy();
    await admin.delete(late);
    await text.printed(/late +render-07 +gone/);
    expect(await json.finished).toMatchObject({ code: 0, stderr: "" });
    const { code, stdout } = await text.stop("SIGINT");
    expect(code).toBe(0);
    expect(stdout.split("\n").map((line) => line.split(/ +/)[1])).toEqual([
      "EVENT",
      "key",
      "synced",
      "late",
      "late",
      undefined,
    ]);
  });

  it("serve drains on SIGTERM, having logged JSON to standard error alone", async () => {
    const { code, stdout, stderr } = await server.stop();
    expect({ code, stdout }).toEqual({ code: 0, stdout: "" });
    const messages = stderr
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).msg);
    expect(messages.slice(-3)).toEqual(["stopping", "handed over", "stopped"]);
  });
});

describe.concurrent("serve", () => {
  it("is alive but not ready while NATS is away, and still stops cleanly", async () => {
    const { kubeconfig } = await freshWorkspace();
    const env = { CONTRACTBUS_NATS: `nats://127.0.0.1:${await freePort()}`, [`CONTRACTBUS_TOPIC${"\u202e"}`]: "x" };
    const server = await serve(["--kubeconfig", kubeconfig, "--log-format", "text"], { env });
    await server.printed(/^\d\d:\d\d:\d\d WARN +connecting to NATS failed.* cause="cannot reach NATS/m);
    expect([await server.statusOf("/healthz"), await server.statusOf("/readyz")]).toEqual([200, 503]);
    const { code, stderr } = await server.stop("SIGINT");
    expect(code).toBe(0);
    expect(stderr).toContain("name=CONTRACTBUS_TOPIC\\u202e meant=CONTRACTBUS_TOPICS");
  });

  it("exits 1, naming no secret, when NATS refuses its login", async () => {
    const [{ kubeconfig }, nats] = await Promise.all([
      freshWorkspace(),
      privateNats({ config: "authorization { token: right }" }),
    ]);
    const url = nats.url.replace("//", "//hunter2@");
    const { code, stderr } = await runCli(["serve", "--kubeconfig", kubeconfig, "--nats", url, "--http", "off"]);
    expect(code).toBe(1);
    expect(stderr).toMatch(/contractbus: NATS at \S+ refused the login.*\n$/);
    expect(stderr).not.toMatch(/hunter2|\n +at /);
  });

  it("exits 1 when its port is taken", async () => {
    const [{ kubeconfig }, port] = await Promise.all([freshWorkspace(), freePort()]);
    const squatter = createServer().listen(port, "127.0.0.1");
    cleanUp(() => squatter.close());
    await eventually(() => squatter.listening);
    expect(await runCli(["serve", "--kubeconfig", kubeconfig, "--http", `127.0.0.1:${port}`])).toMatchObject({
      code: 1,
      stderr: `contractbus: cannot listen on 127.0.0.1:${port}: the port is in use; choose another with --http\n`,
    });
  });
});

it.concurrent("a command ends although NATS takes the connection and never speaks", async () => {
  const nats = await privateNats();
  nats.process.signal("SIGSTOP");
  const { code, stderr } = await runCli(["status", "--nats", nats.url]);
  expect({ code, stderr }).toEqual({ code: 1, stderr: expect.stringContaining("cannot reach NATS") });
});

describe.concurrent("bad usage gets one line and status 2", () => {
  it.each([
    [["wacth"], "unknown command 'wacth'; did you mean watch?"],
    [["get"], "missing required argument 'WORKSPACE'; see --help"],
    [["get", "a", "--pasword=hunter2"], "unknown option '--pasword'"],
    [["serve", "--token", "a", "hunter2"], "too many arguments"],
    [["get", "a", "--topic", "cache", "--contract", "c", "--tls=false"], "--contract goes with --topic events only"],
    [["watch", "a", "--nats", "http://me:hunter2@127.0.0.1"], "a NATS URL must look like"],
    [["serve", "--kubeconfig", "/no/such/file"], "/no/such/file"],
  ])("%j", async (args, message) => {
    const { code, stdout, stderr } = await runCli(args);
    expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
    expect(stderr).toMatch(/^contractbus: [^\n]+\n$/);
    expect(stderr).toContain(message);
    expect(stderr).not.toContain("hunter2");
  });
});
