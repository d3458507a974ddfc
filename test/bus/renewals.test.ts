import { once } from "node:events";
import { connect as connectSocket, createServer } from "node:net";
import { describe, expect, it } from "vitest";
import { accountWith, placeOn } from "../jetstream/harness.ts";
import { cleanUp, eventually, privateNats } from "../support/index.ts";
import { streamOf, subjects } from "./harness.ts";

/** Passes connections on to NATS, and can hold back all that one of them sends. */
async function proxyWithHold(port: number) {
  const clients = [];
  const server = createServer((client) => {
    const upstream = connectSocket(port, "127.0.0.1");
    clients.push({ hold: () => client.unpipe(upstream), close: () => client.destroy() && upstream.destroy() });
    for (const socket of [client, upstream]) socket.on("error", () => {});
    client.pipe(upstream).pipe(client);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const close = () => {
    for (const client of clients) client.close();
    server.close();
  };
  return { clients, close, url: `nats://127.0.0.1:${server.address().port}` };
}

/** Waits for three more renewals, all in one term. */
async function expectRenewals(nats) {
  const { manager } = await streamOf(nats);
  const read = () => manager.streams.getMessage(`KV_${subjects.leaseBucket}`, { last_by_subj: "$KV.>" });
  const before = await read();
  await eventually(async () => (await read()).seq >= before.seq + 3);
  expect((await read()).json()).toMatchObject({ term: before.json().term, holder: before.json().holder });
}

describe.concurrent("a leader keeps its lease", () => {
  it.each([
    ["the main connection", 0],
    ["the connection for renewals", 1],
  ])("while nothing gets through on %s", async (_, index) => {
    const nats = await privateNats();
    const { clients, close, url } = await proxyWithHold(nats.port);
    const { newBus } = await placeOn({ url });
    await newBus().start();
    cleanUp(close);
    await eventually(() => clients.length === 2);
    clients[index].hold();
    await expectRenewals(nats);
  });

  it("where the account allows the bus only one connection", async () => {
    const config = accountWith("").replace("users:", "limits { max_connections: 1 }, users:");
    const nats = await privateNats({ config });
    const { newBus, logs } = await placeOn(nats);
    const bus = newBus();
    await bus.start();
    await eventually(() => expect(logs.text()).toMatch(/opening the connection for renewals of leases failed/));
    expect(bus.readiness().ready).toBe(true);
  });
});
