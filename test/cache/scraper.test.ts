import { writeFile } from "node:fs/promises";
import { describe, expect, test } from "vitest";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { MAX_SNAPSHOT_BYTES, Scraper } from "../../internal/topics/cache/poller/scraper.ts";
import { captureLogs, tempDirectory, tempFile } from "../support/index.ts";
import { snapshotBody } from "./builders.ts";
import { memoryMeter, snapshotServer } from "./setup.ts";

async function setUp(optionsFor = (_url) => ({})) {
  const server = await snapshotServer();
  const logs = captureLogs();
  const meter = memoryMeter();
  const options = { url: server.url, tokenFile: `${await tempDirectory()}/none`, ...optionsFor(server.url) };
  const scraper = new Scraper(options, new Telemetry(logs.logger, meter));
  const scrape = () => scraper.scrape(new AbortController().signal);
  const authorizations = () => server.requests.map(({ headers }) => headers.authorization);
  return { server, logs, meter, scraper, scrape, authorizations };
}

describe("the token", () => {
  test("is read for each scrape, trimmed and sent as a bearer", async () => {
    const tokenFile = await tempFile("token", " first\n");
    const { server, scrape, authorizations } = await setUp(() => ({ tokenFile }));
    server.serve({ totalPrefixes: 3 });
    expect(await scrape()).toMatchObject({ totalPrefixes: 3 });
    await writeFile(tokenFile, "second");
    await scrape();
    await writeFile(tokenFile, "\n");
    await scrape();
    expect(authorizations()).toEqual(["Bearer first", "Bearer second", undefined]);
  });

  test("may be missing", async () => {
    const { scrape, logs, authorizations } = await setUp();
    expect(await scrape()).toBeDefined();
    expect([authorizations(), logs.lines]).toEqual([[undefined], []]);
  });

  test.each([
    ["a directory", () => tempDirectory()],
    ["two lines", () => tempFile("token", "hunter2\nhunter2")],
  ])("that is %s is logged by its path, and named as the cause of a refusal", async (_, make) => {
    const tokenFile = await make();
    const { server, scraper, scrape, logs, authorizations } = await setUp(() => ({ tokenFile }));
    expect(await scrape()).toBeDefined();
    expect(logs.lines).toMatchObject([{ cause: expect.stringContaining(tokenFile) }]);
    server.answer = (reply) => reply.writeHead(401).end();
    await scrape();
    expect(scraper.problem).toContain(tokenFile);
    expect(authorizations()).toEqual([undefined, undefined]);
    expect(logs.text()).not.toContain("hunter2");
  });
});

test.each([
  ["unreachable", /socket hang up/, (reply) => reply.destroy()],
  ["refused", /401.*audience/, (reply) => reply.writeHead(401).end()],
  ["refused", /403.*ServiceAccount/, (reply) => reply.writeHead(403).end()],
  ["status", /503/, (reply) => reply.writeHead(503).end(snapshotBody())],
  ["redirect", /302/, (reply) => reply.writeHead(302, { location: "/snapshot" }).end()],
  ["malformed", /not JSON/, (reply) => reply.end(snapshotBody().slice(0, -1))],
  ["too-large", /16777216 bytes/, (reply) => reply.end(snapshotBody().padEnd(MAX_SNAPSHOT_BYTES + 1))],
])("a failure shows as %s, is logged once, and ends with a good scrape: %s", async (cause, detail, answer) => {
  const { server, scraper, scrape, logs, meter } = await setUp();
  server.answer = answer;
  expect([await scrape(), await scrape()]).toEqual([undefined, undefined]);
  expect(scraper.problem).toContain(`cannot scrape ${server.url} (${cause})`);
  expect(scraper.problem).toMatch(detail);
  expect(logs.lines).toHaveLength(1);
  expect(meter.read("contractbus_cache_scrape_failing")[cause]).toBe(1);

  server.serve({});
  await scrape();
  expect(scraper.problem).toBeUndefined();
  expect(meter.read("contractbus_cache_scrape_failing")[cause]).toBe(0);
  expect(meter.read("contractbus_cache_scrapes_total")).toMatchObject({ [cause]: 2, ok: 1 });
});

test("a reply that hangs is a timeout", async () => {
  const { server, scraper, scrape } = await setUp(() => ({ timeoutMs: 50 }));
  server.answer = (reply) => reply.write("{");
  expect(await scrape()).toBeUndefined();
  expect(scraper.problem).toContain("(timeout)");
});

test("a URL's password and query reach the server, and nothing else", async () => {
  const withSecrets = (url) => ({ url: `${url.replace("//", "//bus:hunter2@")}?key=hunter2` });
  const { server, scraper, scrape, logs, authorizations } = await setUp(withSecrets);
  server.answer = (reply) => reply.writeHead(500).end("hunter2");
  await scrape();
  expect([server.requests[0].url, ...authorizations()]).toEqual([
    "/snapshot?key=hunter2",
    `Basic ${btoa("bus:hunter2")}`,
  ]);
  expect(scraper.server).toBe(server.url);
  expect(logs.text()).toContain(server.url);
  expect(logs.text()).not.toContain("hunter2");
});
