import { once } from "node:events";
import { expect, onTestFinished, test, vi } from "vitest";
import { deferred } from "../../internal/async/deferred.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { ClosedError, connect, createBus } from "../../src/index.ts";
import { closedAfter, eventually, freshWorkspace, privateNats, proxiedNats, tempFile } from "../support/index.ts";
import { impostor, linked, mutualTls, Operator } from "./servers.ts";

async function unstartedBus(nats) {
  const { kubeconfig, workspace } = await freshWorkspace();
  return closedAfter(createBus({ kubeconfig, workspaces: [workspace], nats }));
}

const FULL = {
  server: async () => ({ config: "max_connections: 1", cause: /max_connections/ }),
  "TLS server": async () => {
    const { block, tls } = await mutualTls();
    return { config: `max_connections: 1\n${block}`, options: { tls }, cause: /max_connections|connection limit/ };
  },
  account: async (operator = new Operator()) => ({
    config: operator.config({ limits: { conn: 1 } }),
    options: { creds: await tempFile("user.creds", operator.creds()) },
    cause: /allows this account no more connections.*maximum account active connections exceeded/,
  }),
};

test.each(Object.keys(FULL))("a full %s is named, and a bus waits for room", async (kind) => {
  const { config, options, cause } = await FULL[kind]();
  const nats = { servers: (await privateNats({ config })).url, ...options };
  const { link } = await linked(nats);
  await expect(connect(nats)).rejects.toThrow(cause);
  const bus = await unstartedBus(nats);
  const started = bus.start();
  await expect.poll(() => bus.readiness().natsDetail).toMatch(cause);
  await link.close();
  await started;
});

test("a subscription past the limit is told so, spares the others, and is made once there is room", async () => {
  const { url } = await privateNats({ jetstream: false, config: "max_subscriptions: 3" });
  const { link, works, logged } = await linked({ servers: url });
  const heard = { within: [], past: [] };
  const [within] = Object.keys(heard).map((name) =>
    link.connection.subscribe(name, { callback: (error) => void heard[name].push(error?.message ?? "a message") }),
  );
  await logged(/no more subscriptions: raise max_subscriptions/);
  await works();
  expect(heard.within).toEqual([]);
  expect([heard.past[0], link.connectionProblem()]).toEqual(Array(2).fill(expect.stringMatching(/no more subs/)));
  within.unsubscribe();
  await expect.poll(() => link.connectionProblem()).toBeUndefined();
  link.connection.publish("past");
  await expect.poll(() => heard.past.at(-1)).toBe("a message");
});

test("a bus is not ready while NATS refuses one of its subscriptions", async () => {
  const nats = await privateNats({ config: "max_subscriptions: 3" });
  const bus = await unstartedBus({ servers: nats.url });
  bus.start().catch(() => {});
  await expect
    .poll(() => bus.readiness())
    .toMatchObject({ ready: false, nats: "connected", natsDetail: expect.stringMatching(/max_subscriptions/) });
});

test("a request whose inbox is past the limit fails with the cause", async () => {
  const { url } = await privateNats({ jetstream: false, config: "max_subscriptions: 1" });
  const { connection } = closedAfter(await openConnection({ servers: url }, new Telemetry().log));
  connection.subscribe("service", { callback: () => {} });
  await expect(connection.request("service", "", { timeout: 30_000 })).rejects.toThrow(/no more subscriptions/);
});

test("an account's own max_payload is known as soon as the connection is made", async () => {
  const operator = new Operator();
  const { url } = await privateNats({ config: operator.config({ limits: { payload: 2_048 } }) });
  const creds = await tempFile("user.creds", operator.creds());
  const { connection } = closedAfter(await openConnection({ servers: url, creds }, new Telemetry().log));
  expect(connection.info.max_payload).toBe(2_048);
});

test("a message that NATS finds too large is named, and costs one reconnect", async () => {
  const { url } = await privateNats({ jetstream: false, config: "max_payload: 1024" });
  const { link, logged, works } = await linked({ servers: url });
  // As if the limit had been lowered a moment ago.
  link.connection.info.max_payload = 4_096;
  link.connection.publish("large", "x".repeat(2_048));
  await logged(/too large: raise max_payload.*lost the connection to NATS/);
  await works();
});

test("a slow consumer is told that it may be one, and reconnects", async () => {
  const nats = await privateNats({ jetstream: false, config: "max_pending: 1MB" });
  const { proxy, url } = await proxiedNats(nats);
  const [slow, { link }] = [await linked({ servers: url }), await linked({ servers: nats.url })];
  proxy.stallOpen();
  await eventually(() => {
    for (let sent = 0; sent < 4; sent++) link.connection.publish(slow.subject, Buffer.alloc(500_000));
    return nats.process.output.includes("Slow Consumer");
  });
  proxy.restore();
  await slow.logged(/slow consumer/);
  await slow.works();
});

test("a server in lame duck mode is named, and its successor is used", async () => {
  const config = 'lame_duck_grace_period: "10ms", lame_duck_duration: "30s"';
  const nats = await privateNats({ jetstream: false, config });
  const { logged, works } = await linked({ servers: nats.url });
  nats.process.signal("SIGUSR2");
  await logged(/lame duck mode/);
  await nats.restart();
  await works();
});

test("a login that times out is waited out, since it was not refused", async () => {
  const servers = await impostor((socket) => {
    socket.write('INFO {"proto":1,"version":"2.9.10"}\r\n');
    socket.once("data", () => socket.end("-ERR 'Authentication Timeout'\r\n"));
  });
  const bus = await unstartedBus({ servers });
  bus.start().catch(() => {});
  await expect.poll(() => bus.readiness().natsDetail).toMatch(/gave up waiting for the login/);
});

test("readiness names what keeps the stream from being made", async () => {
  const servers = (await privateNats()).url;
  const { link } = await linked({ servers });
  const error = { code: 503, err_code: 10008, description: "JetStream system temporarily unavailable" };
  link.connection.subscribe("$JS.hub.API.>", {
    callback: (_, request) => void request.respond(JSON.stringify({ error })),
  });
  await link.connection.flush();
  const bus = await unstartedBus({ servers, jsDomain: "hub" });
  bus.start().catch(() => {});
  await expect.poll(() => bus.readiness().natsDetail).toMatch(/temporarily unavailable/);
});

test("close() during the first dial ends the dial and its socket", async () => {
  const accepted = deferred();
  const bus = await unstartedBus({ servers: await impostor(accepted.resolve) });
  // With the clock stopped, the dial's own deadline cannot end it.
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const started = bus.start().catch((error) => error);
  const hungUp = once(await accepted.promise, "close");
  await bus.close();
  expect(await started).toBeInstanceOf(ClosedError);
  await hungUp;
  expect(vi.getTimerCount()).toBe(0);
});

test("close() during the login of a reconnect leaves no socket and no timer", async () => {
  const sockets = [];
  const loggingInAgain = deferred();
  const servers = await impostor((socket) => {
    socket.write('INFO {"proto":1,"version":"2.9.10"}\r\n');
    const isFirst = sockets.push(socket) === 1;
    socket.once("data", () => (isFirst ? socket.write("PONG\r\nPONG\r\n") : loggingInAgain.resolve(socket)));
  });
  const link = closedAfter(await openConnection({ servers }, new Telemetry().log));
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"], shouldClearNativeTimers: true });
  onTestFinished(() => void vi.useRealTimers());
  sockets[0].destroy();
  const hungUp = once(await loggingInAgain.promise, "close");
  await link.close();
  await hungUp;
  expect(vi.getTimerCount()).toBe(0);
});

test("a connection that has gone silent is named, and replaced", async () => {
  const { proxy, url } = await proxiedNats(await privateNats({ jetstream: false }));
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"], shouldClearNativeTimers: true });
  onTestFinished(() => void vi.useRealTimers());
  const { logged, works } = await linked({ servers: url });
  proxy.stallOpen();
  vi.advanceTimersByTime(15_000);
  vi.useRealTimers();
  await logged(/stopped answering pings/);
  await works();
});
