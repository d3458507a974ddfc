import { expect, test } from "vitest";
import { advertisedServers, parseServers } from "../../internal/nats/connection/server-urls.ts";
import { ConnectionError, connect } from "../../src/index.ts";
import { startedBus } from "../bus/harness.ts";
import { anEvent, closedAfter, freePort, freshWorkspace, privateNats } from "../support/index.ts";
import { impostor, linked, mutualTls } from "./servers.ts";

async function webSocketServer(security = "no_tls: true", config = "") {
  const port = await freePort();
  return {
    nats: await privateNats({ config: `websocket { listen: "127.0.0.1:${port}", ${security} }\n${config}` }),
    port,
  };
}

test.each([
  ["example.com", { address: "example.com:4222", secure: false, webSocketPath: undefined }],
  ["TLS://example.com/", { address: "example.com:4222", secure: true }],
  ["ws://example.com", { port: 80, secure: false, webSocketPath: "/" }],
  ["wss://example.com:443/nats?key=1", { port: 443, secure: true, webSocketPath: "/nats?key=1" }],
  ["wss://example.com:80", { port: 80 }],
  ["[fd00::1]:4333", { address: "[fd00::1]:4333", host: "fd00::1" }],
  ["::1", { address: "[::1]:4222" }],
  [" example.com:1, ", { port: 1 }],
])("%j is read", (url, server) => {
  expect(parseServers(url)).toMatchObject([server]);
});

test.each([
  ["https://example.com", /wss:\/\/, not https:\/\//],
  ["nats://a,wss://b", /mix WebSocket/],
  ["nats://a/path", /only a WebSocket URL has a path/],
  ["nats://a?tls=true", /only a WebSocket URL has a path or a query/],
  ["nats://bus:s3cr3t/x@a", /write \/ \? # as %2F/],
  ["ws://bus:123/s3cr3t@a", /write \/ \? # as %2F/],
  ["nats://:s3cr3t@a", /needs a user/],
  ["nats://a:1 nats://b:1", /separate several with commas/],
  ["nats://fd00::1:4222", /in brackets/],
  [" , ", /must look like/],
])("%j is refused", (url, message) => {
  expect(() => parseServers(url)).toThrow(message);
  expect(() => parseServers(url)).not.toThrow(/s3cr3t/);
});

test("an advertised server is reached as the one that names it, and an address takes that one's name", () => {
  const [by] = parseServers("wss://token@example.com/nats");
  const inherited = { secure: true, webSocketPath: "/nats", login: by.login };
  expect(advertisedServers(by, ["10.0.0.2:443", "b.example.com:8443", "no port"])).toMatchObject([
    { ...inherited, address: "10.0.0.2:443", tlsName: "example.com" },
    { ...inherited, address: "b.example.com:8443", tlsName: "b.example.com" },
  ]);
});

test("the bus and the client work over wss, with a path, a private CA and a client certificate", async () => {
  const { block, tls } = await mutualTls();
  const { port } = await webSocketServer(block);
  const nats = { servers: `wss://127.0.0.1:${port}/behind/a/proxy`, tls };
  const { admin, kubeconfig, workspace } = await freshWorkspace();
  await admin.create(anEvent("e"));
  await startedBus({ kubeconfig, workspaces: [workspace], nats });
  const { events } = closedAfter(await connect(nats)).workspace(workspace);
  expect(await events.list()).toHaveLength(1);

  await expect(connect({ servers: nats.servers })).rejects.toThrow(/TLS with NATS .* failed \(self.signed/);
  await expect(connect({ servers: `ws://127.0.0.1:${port}` })).rejects.toThrow(/HTTP 400.*needs wss:|hung up/);
});

test("a WebSocket carries large messages and bursts, and is opened again after a restart", async () => {
  const { nats, port } = await webSocketServer("no_tls: true", 'authorization { token: "t" }');
  const { link, works, subject, logged } = await linked({ servers: `ws://t@127.0.0.1:${port}` });
  const bodies = [1_000_000, ...Array(200).fill(1_000)].map((size) => "x".repeat(size));
  const replies = await Promise.all(bodies.map((body) => link.connection.request(subject, body, { timeout: 30_000 })));
  expect(replies.map(({ data }) => data.length)).toEqual(bodies.map(({ length }) => length));
  await nats.restart();
  await logged(/reconnected to NATS/);
  await works();
});

test("a WebSocket request has the URL's path and query, and a proxy's refusal is named without them", async () => {
  let request = "";
  const address = await impostor((socket) =>
    socket.once("data", (bytes) => {
      request = String(bytes);
      socket.end("HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
    }),
  );
  await expect(connect({ servers: `ws://${address}/nats?key=1` })).rejects.toThrow(
    new ConnectionError(
      `NATS at ${address} answered the WebSocket request with HTTP 404: check the URL's port and path`,
    ),
  );
  expect(request).toMatch(/^GET \/nats\?key=1 HTTP/);
});

test("a scheme that does not fit the port is named", async () => {
  const { nats, port } = await webSocketServer();
  await expect(connect({ servers: `ws://127.0.0.1:${nats.port}` })).rejects.toThrow(/does not speak WebSocket/);
  await expect(connect({ servers: `wss://127.0.0.1:${port}` })).rejects.toThrow(/without TLS.*use ws:/);
  await expect(connect({ servers: `tls://127.0.0.1:${nats.port}` })).rejects.toThrow(/does not offer TLS/);
  await expect(connect({ servers: nats.url, tlsFirst: true })).rejects.toThrow(/leave out --tls-first/);
  const ssh = await impostor((socket) => socket.end("SSH-2.0-OpenSSH\r\n"));
  await expect(connect({ servers: ssh })).rejects.toThrow(/does not greet as NATS does/);
});

test("each URL's own login is used, and one that has none takes another's", async () => {
  const [a, b] = await Promise.all(
    ["a", "b"].map((user) => privateNats({ jetstream: false, config: `authorization { user: ${user}, password: p }` })),
  );
  const nobody = `127.0.0.1:${await freePort()}`;
  await linked({ servers: [`b:p@${nobody}`, `a:p@127.0.0.1:${a.port}`] });
  await linked({ servers: [b.url, `b:p@${nobody}`] });
  await linked({ servers: `a@127.0.0.1:${a.port}`, password: "p" });
  const { logs } = await linked({ servers: `b:old@127.0.0.1:${a.port}`, user: "a", password: "p" });
  expect(logs.matching(/replaces the one in a NATS URL/)).toHaveLength(1);
});

test("a failure names each server with its own cause", async () => {
  const nats = await privateNats({ jetstream: false, config: 'authorization { token: "t" }' });
  const nobody = `127.0.0.1:${await freePort()}`;
  const { message } = await connect({ servers: [nats.url, nobody] }).catch((error) => error);
  expect(message).toContain(`127.0.0.1:${nats.port} refused the login`);
  expect(message).toContain(`${nobody} (connection refused)`);
});

test("an IPv6 address is dialled", async () => {
  const { port } = await privateNats({ jetstream: false });
  await linked({ servers: `nats://[::ffff:127.0.0.1]:${port}` });
});

test("a server that the cluster advertises takes over, over TCP and over WebSocket", async () => {
  const [route, ...webSockets] = [await freePort(), await freePort(), await freePort()];
  const cluster = [`listen: "127.0.0.1:${route}"`, `listen: "127.0.0.1:-1", routes: ["nats://127.0.0.1:${route}"]`];
  const node = (index) =>
    privateNats({
      jetstream: false,
      config: `server_name: n${index}, cluster { name: c, ${cluster[index]} }, authorization { token: "t" }
        websocket { listen: "127.0.0.1:${webSockets[index]}", no_tls: true }`,
    });
  const first = await node(0);
  const clients = [
    await linked({ servers: `t@127.0.0.1:${first.port}` }),
    await linked({ servers: `ws://t@127.0.0.1:${webSockets[0]}` }),
  ];
  const second = await node(1);
  for (const { link } of clients) await expect.poll(() => link.connection.info.connect_urls?.length).toBe(2);
  await first.process.stop("SIGKILL");
  for (const { works } of clients) await works();
  expect(clients.map(({ link }) => link.connection.getServer())).toEqual(
    [second.port, webSockets[1]].map((port) => `127.0.0.1:${port}`),
  );
});
