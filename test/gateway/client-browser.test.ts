// The bundle of contractbus/browser, run where there is nothing but what every browser has.
import { createContext, runInContext } from "node:vm";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { beforeAll, describe, expect, it } from "vitest";
import { record } from "../bus/harness.ts";
import { closedAfter, eventually, freePort, ROOT, uniqueName } from "../support/index.ts";
import { aSpec } from "../writes/behaviour.ts";
import { guardedBus, TOKENS } from "./client-rig.ts";

const ORIGIN = "https://page.example";
const WEB_GLOBALS = [
  ...["AbortController", "AbortSignal", "MessageChannel", "TextDecoder", "TextEncoder", "URL"],
  ...["performance", "queueMicrotask", "structuredClone", "clearTimeout"],
];

let bus;
let bundle: string;

beforeAll(async () => {
  const options = { bundle: true, minify: true, write: false, platform: "browser", globalName: "contractbus" } as const;
  const building = build({ ...options, absWorkingDir: ROOT, entryPoints: ["src/browser/index.ts"] });
  [bus, bundle] = await Promise.all([
    guardedBus({ corsOrigins: [ORIGIN] }),
    building.then(({ outputFiles }) => outputFiles[0].text),
  ]);
});

/** A page of another origin, whose content security policy forbids `eval`. */
function aPage() {
  const warnings = [];
  const held = { now: 0, most: 0 };
  const globals = {
    ...Object.fromEntries(WEB_GLOBALS.map((name) => [name, globalThis[name]])),
    console: { warn: (text: string) => warnings.push(text) },
    setTimeout: (...timer) => Number(setTimeout(...timer)),
    async fetch(url: string, request) {
      if (JSON.parse(request.body ?? "{}").waitMs > 0) {
        held.most = Math.max(held.most, ++held.now);
        request.signal.addEventListener("abort", () => held.now--);
      }
      const response = await fetch(url, { ...request, headers: { ...request.headers, origin: ORIGIN } });
      if (response.headers.get("access-control-allow-origin") !== ORIGIN) throw new TypeError("Failed to fetch");
      return response;
    },
  };
  const context = createContext(globals, { codeGeneration: { strings: false } });
  const library = runInContext(`${bundle}; contractbus`, context);
  const open = async (servers = bus.gateway.url, token = TOKENS.writer) =>
    closedAfter(await library.connect({ servers, token }));
  return { library, warnings, held, open };
}

it("the bundle is small, which it is not once a module in it imports zod's `z` by name", () => {
  expect(bundle.length).toBeLessThan(260_000);
  expect(gzipSync(bundle).length).toBeLessThan(80_000);
});

describe.concurrent("a page", () => {
  it("reads with filters and globs, follows changes and writes", async () => {
    const client = await aPage().open();
    const ws = client.workspace(bus.workspace);
    const name = `${uniqueName()}.dotted`;
    const filters = { labels: "tier=gold", fields: `name=${name}`, shard: "0/1" };
    const seen = [record(ws.events, filters), record(client.workspaces("**").events, filters)];
    for (const { subscription } of seen) await subscription.synced;
    await ws.events.create({ name, labels: { tier: "gold" }, spec: aSpec({ tag: "é😀" }) });
    for (const { names } of seen) await eventually(() => expect(names()).toEqual([name]));
    expect((await ws.events.get(name)).event.spec.tag).toBe("é😀");
    expect([...(await client.workspaces("**").names())]).toEqual([bus.workspace]);
    expect(JSON.stringify(await ws.topics())).toBe(JSON.stringify(await bus.ws.topics()));
    await expect(ws.events.create({ name, spec: aSpec() })).rejects.toMatchObject({ code: "already-exists" });
    await ws.events.delete({ name });
    for (const { changes } of seen)
      await eventually(() => expect(changes().map(({ gone }) => gone)).toEqual([false, true]));
  });

  it("reads a replay of several pages", async () => {
    const labels = { test: uniqueName() };
    const parts = { metadata: { labels }, spec: { filler: "x".repeat(200_000) } };
    await Promise.all(Array.from({ length: 4 }, () => bus.addEvent(undefined, parts)));
    const { events } = (await aPage().open()).workspace(bus.workspace);
    expect(await events.list({ labels: `test=${labels.test}` })).toHaveLength(4);
  });

  it("follows more subscriptions than a browser has connections, and holds four requests", async () => {
    const { open, held } = aPage();
    const { events } = (await open()).workspace(bus.workspace);
    const name = uniqueName();
    const all = Array.from({ length: 10 }, () => record(events, { contract: name }));
    await eventually(() => held.now === 4 && all.every(({ subscription }) => subscription.status.type === "synced"));
    await bus.addEvent(name);
    for (const { names } of all) await eventually(() => expect(names()).toEqual([name]));
    expect(held.most).toBe(4);
  });

  it("is told what is wrong, in the library's own errors", async () => {
    const { library, open, warnings } = aPage();
    await expect(open(`http://127.0.0.1:${await freePort()}`)).rejects.toBeInstanceOf(library.ConnectionError);
    await expect(open((await bus.addGateway({ corsOrigins: [] })).url)).rejects.toThrow("--cors-origins");
    await expect(open(bus.nats.url)).rejects.toBeInstanceOf(library.UsageError);
    await expect(library.connect({})).rejects.toThrow("servers must be text");
    const refused = (await open(undefined, "wrong")).workspace(bus.workspace).events.list();
    await expect(refused).rejects.toBeInstanceOf(library.StaleError);
    await expect(refused).rejects.toMatchObject({ name: "StaleError", reason: "forbidden" });

    const { events } = (await open()).workspace(bus.workspace);
    expect(() => events.observe(() => {}, { group: "g" })).toThrow("cannot join a group");
    events.observe(() => Promise.reject(new Error("oops")), { contract: (await bus.addEvent()).name });
    await eventually(() => expect(warnings).toEqual([expect.stringContaining("an observer failed")]));
  });
});
