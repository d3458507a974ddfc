import { once } from "node:events";
import { createServer as createHttpServer } from "node:http";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { expect, test } from "vitest";
import { proxyFor } from "../../internal/kube/http/proxies.ts";
import { closedAfter, eventually } from "../support/index.ts";
import { follow, open } from "./follow.ts";
import { ScriptedServer } from "./scripted-server.ts";

async function addressOf(proxy: Server): Promise<string> {
  await once(closedAfter(proxy).listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
}

function splice(client: Socket, server: ScriptedServer): void {
  const upstream = connect(server.port, "127.0.0.1").on("error", () => client.destroy());
  client.on("error", () => upstream.destroy());
  client.pipe(upstream).pipe(client);
}

async function watchThrough(server: ScriptedServer, proxyUrl: string) {
  const { source } = open({ kubeconfig: await server.kubeconfig(undefined, { "proxy-url": proxyUrl }) });
  return { source, ...follow(source) };
}

test("an HTTP proxy is given its password, and its tunnel is reused", async () => {
  const server = await ScriptedServer.start();
  const asked: unknown[] = [];
  const proxy = createHttpServer().on("connect", (request, client: Socket) => {
    asked.push([request.url, request.headers["proxy-authorization"]]);
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    splice(client, server);
  });
  const { becomes, source } = await watchThrough(server, `http://me:p%40ss@${await addressOf(proxy)}`);
  await becomes("ready");
  expect(asked).toEqual([[`127.0.0.1:${server.port}`, `Basic ${btoa("me:p@ss")}`]]);
  source.close();
  await eventually(() => server.sockets.size === 0);
});

test("a SOCKS5 proxy is asked for the server", async () => {
  const server = await ScriptedServer.start();
  const ports = new Set<number>();
  const proxy = createServer(async (client) => {
    await once(client, "data");
    client.write(Buffer.from([5, 0]));
    const [request] = await once(client, "data");
    ports.add(request.readUInt16BE(8));
    client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
    splice(client, server);
  });
  await (await watchThrough(server, `socks5://${await addressOf(proxy)}`)).becomes("ready");
  expect([...ports]).toEqual([server.port]);
});

test("a proxy's refusal is named, and its password is not", async () => {
  const proxy = createHttpServer().on("connect", (_, client) => client.end("HTTP/1.1 407 No\r\n\r\n"));
  const { becomes } = await watchThrough(await ScriptedServer.start(), `http://me:hush@${await addressOf(proxy)}`);
  const detail = await becomes("source-down");
  expect(detail).toMatch(/the proxy 127.0.0.1:\d+ failed \(it answered 407\)/);
  expect(detail).not.toContain("hush");
});

test("closing drops a connection to a proxy that has not answered", async () => {
  const proxy = createServer();
  const connected = once(proxy, "connection");
  const { source } = await watchThrough(await ScriptedServer.start(), `http://${await addressOf(proxy)}`);
  const [client] = await connected;
  source.close();
  await eventually(() => client.on("error", () => {}).resume().destroyed, 5_000);
});

test.each([
  ["https://api.corp.test", "", true],
  ["https://api.corp.test", "*", false],
  ["https://api.corp.test", "other.test, CORP.test", false],
  ["https://api.corp.test", "*.corp.test", false],
  ["https://corp.test", ".corp.test", true],
  ["https://notcorp.test", "corp.test", true],
  ["https://api.corp.test:6443", "corp.test:443", true],
  ["https://192.0.2.1", "192.0.2.0/24", false],
  ["https://192.0.2.1", "198.51.100.0/24,192.0.2.0/99,2.1", true],
  ["https://[2001:db8::1]", "2001:db8::/32", false],
  ["https://127.0.0.1:6443", "", false],
  ["http://api.corp.test", "", false],
])("for %s with NO_PROXY=%s, HTTPS_PROXY is chosen: %s", (server, NO_PROXY, chosen) => {
  const proxy = proxyFor(new URL(server), undefined, { HTTPS_PROXY: "proxy.test:3128", NO_PROXY });
  expect(proxy?.href).toBe(chosen ? "http://proxy.test:3128/" : undefined);
});
