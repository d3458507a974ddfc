import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { Socket } from "node:net";
import { TIME_SLICE_MS } from "../../internal/async/index.ts";

export const HTTP_LIMITS = {
  /** One more closes the connection that was used longest ago, so idle connections cannot keep a probe out. */
  connections: 256,
  /** Requests of one connection whose responses have not been sent. One more closes the connection. */
  pipelined: 16,
} as const;

/** Keeps the server's clients from taking the process's memory, or holding up its event loop. */
export function limitClients(server: Server): void {
  /** The number of unanswered requests of each connection, the least recently used first. */
  const sockets = new Map<Socket, { unanswered: number }>();
  let turn: { readonly endsAt: number; isOver: boolean } | undefined;

  server.on("connection", (socket: Socket) => {
    const [oldest] = sockets.keys();
    if (oldest && sockets.size >= HTTP_LIMITS.connections) close(oldest);
    sockets.set(socket, { unanswered: 0 });
    socket.on("close", () => sockets.delete(socket));
  });

  server.prependListener("request", ({ socket }: IncomingMessage, response: ServerResponse) => {
    yieldIfLate();
    const use = sockets.get(socket);
    if (!use) return;
    sockets.delete(socket);
    sockets.set(socket, use);
    response.on("finish", () => use.unanswered--);
    if (++use.unanswered > HTTP_LIMITS.pipelined) close(socket);
  });

  function close(socket: Socket): void {
    sockets.delete(socket);
    socket.destroy();
  }

  /** Node parses all that every connection has sent before it runs a timer, unless the connections are paused. */
  function yieldIfLate(): void {
    if (!turn) {
      turn = { endsAt: performance.now() + TIME_SLICE_MS, isOver: false };
      setImmediate(() => {
        if (turn?.isOver) for (const socket of sockets.keys()) socket.resume();
        turn = undefined;
      });
    } else if (!turn.isOver && performance.now() > turn.endsAt) {
      turn.isOver = true;
      for (const socket of sockets.keys()) socket.pause();
    }
  }
}
