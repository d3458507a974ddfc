import { once } from "node:events";
import { connect } from "node:net";
import { expect, test } from "vitest";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { serveHttp } from "../../src/server/http.ts";
import { HTTP_LIMITS } from "../../src/server/http-limits.ts";
import { cleanUp, closedAfter, eventually } from "../support/index.ts";

const SCRAPE = "GET /metrics HTTP/1.1\r\nHost: bus\r\n\r\n";

async function served() {
  const work = { scrapes: 0 };
  const probes = { readiness: () => ({ ready: true }), metrics: async () => `scrape ${++work.scrapes}\n` };
  const { url } = closedAfter(await serveHttp({ host: "127.0.0.1", port: 0 }, probes, new Telemetry().log));
  async function open() {
    const socket = connect(Number(new URL(url).port), "127.0.0.1").on("error", () => {});
    const client = { socket, text: "", replies: () => client.text.match(/HTTP\/1.1 200/g)?.length ?? 0 };
    socket.on("data", (bytes) => (client.text += bytes));
    cleanUp(() => socket.destroy());
    await once(socket, "connect");
    return client;
  }
  return { url, work, open };
}

test("scrapes that come together share one reading of the metrics", async () => {
  const { work, open } = await served();
  const client = await open();
  client.socket.write(SCRAPE.repeat(HTTP_LIMITS.pipelined));
  await eventually(() => client.replies() === HTTP_LIMITS.pipelined);
  expect(work.scrapes).toBeLessThanOrEqual(2);
});

test("a connection that sends requests faster than they are answered is closed", async () => {
  const { url, work, open } = await served();
  const client = await open();
  client.socket.write(SCRAPE.repeat(10_000));
  await eventually(() => client.socket.destroyed);
  expect((await fetch(`${url}/healthz`)).status).toBe(200);
  expect(work.scrapes).toBeLessThanOrEqual(2);
});

test("idle connections past the limit are closed, the oldest first, and a probe gets in", async () => {
  const { url, open } = await served();
  const clients = [];
  for (let count = 0; count < HTTP_LIMITS.connections + 10; count++) clients.push(await open());
  expect((await fetch(`${url}/readyz`)).status).toBe(200);
  const closed = () => clients.flatMap(({ socket }, index) => (socket.destroyed ? index : []));
  await eventually(() => expect(closed()).toEqual([...Array(11).keys()]));
});
