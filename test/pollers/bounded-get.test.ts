import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { describe, expect, it, onTestFinished } from "vitest";
import { boundedGet } from "../../internal/input/bounded-request.ts";

const LIMITS = { timeoutMs: 20_000, maxBytes: 16 };

async function serve(listener: RequestListener) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

describe("a bounded GET", () => {
  it("sends its headers, and returns a body of exactly the limit", async () => {
    const url = await serve((request, reply) => reply.end(request.headers.authorization));
    expect(await boundedGet(url, { ...LIMITS, headers: { authorization: "Bearer 123456789" } })).toBe(
      "Bearer 123456789",
    );
  });

  it("refuses a body past the limit without waiting for its end", async () => {
    const url = await serve((_, reply) => reply.write("x".repeat(17)));
    await expect(boundedGet(url, LIMITS)).rejects.toMatchObject({ failure: "too-large" });
  });

  it("follows no redirect", async () => {
    const paths: unknown[] = [];
    const url = await serve((request, reply) => {
      paths.push(request.url);
      reply.writeHead(302, { location: "/elsewhere" }).end();
    });
    await expect(boundedGet(url, LIMITS)).rejects.toMatchObject({ failure: "redirect", status: 302 });
    expect(paths).toEqual(["/"]);
  });

  it("names any other status, and quotes none of the body", async () => {
    const url = await serve((_, reply) => reply.writeHead(503).end("secret"));
    await expect(boundedGet(url, LIMITS)).rejects.toMatchObject({ status: 503, message: "the server answered 503" });
  });

  it.each<[string, RequestListener]>([
    ["says nothing", () => {}],
    ["stalls in a chunked body", (_, reply) => reply.write("half")],
    ["stalls in a body of no stated length", ({ socket }) => socket.write("HTTP/1.0 200 OK\r\n\r\nhalf")],
  ])("gives up on a server that %s", async (_, listener) => {
    const url = await serve(listener);
    await expect(boundedGet(url, { ...LIMITS, timeoutMs: 100 })).rejects.toMatchObject({ failure: "timeout" });
  });

  it("does not take a body that was cut short for a whole one", async () => {
    const url = await serve(({ socket }) => socket.end("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"));
    await expect(boundedGet(url, LIMITS)).rejects.toMatchObject({ failure: "unreachable" });
  });

  it("rejects with the signal's reason, and hangs up", async () => {
    const stop = new AbortController();
    let closed: Promise<unknown> | undefined;
    const url = await serve((_, reply) => {
      closed = once(reply, "close");
      stop.abort("stopped");
    });
    await expect(boundedGet(url, { ...LIMITS, signal: stop.signal })).rejects.toBe("stopped");
    await closed;
  });
});
