import { expect, it } from "vitest";
import { captureLogs, eventually, privateGateway, privateNats, proxiedNats } from "../support/index.ts";
import { call, metricOf, recordsPath } from "./http.ts";

it("a request that still waits for the state is no failure if its caller leaves, or if the gateway stops", async () => {
  const { proxy, url } = await proxiedNats(await privateNats());
  const { logger, text } = captureLogs();
  const gateway = await privateGateway({ nats: { servers: url }, logger });
  proxy.stall();
  const leaving = new AbortController();
  const left = call(gateway.url + recordsPath("eu/a"), { signal: leaving.signal }).catch(() => {});
  const staying = call(gateway.url + recordsPath("eu/b"));
  const open = () => metricOf(gateway, "contractbus_gateway_open_requests");
  await eventually(async () => (await open()) === 2);
  leaving.abort();
  await Promise.all([left, eventually(async () => (await open()) === 1)]);

  const closed = gateway.close();
  expect(await staying).toMatchObject({ status: 503, json: { error: { message: "the gateway is stopping" } } });
  proxy.restore();
  await closed;
  expect(text()).not.toContain("a request failed");
});
