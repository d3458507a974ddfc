// Loads the leader's HTTP port over raw sockets, since HTTP clients neither pipeline nor misbehave.
import { connect, type Socket } from "node:net";
import { pause } from "../../../internal/async/index.ts";
import { LOOPBACK } from "../../../internal/local-servers/ports.ts";
import { offer } from "../../bench/child.ts";

const STATUS_LINE = /HTTP\/1\.1 (\d{3}) /g;
const STATUS_LINE_LENGTH = "HTTP/1.1 200 ".length;
const REDIAL_MS = 100;
const OPENED_AT_A_TIME = 100;

/** So many connections that behave alike. One that the leader closes is opened again. */
export interface Crowd {
  readonly connections: number;
  /** Such as `GET /metrics`. */
  readonly request: string;
  /** How many requests each connection sends without waiting for a reply. */
  readonly depth: number;
  /**
   * `reads` sends a new request for each reply, and `redials` opens a new connection instead. `stalls` stops reading
   * after its first bytes. `dawdles` never finishes its headers.
   */
  readonly manner: "reads" | "redials" | "stalls" | "dawdles";
}

const counts = { connections: 0, requests: 0, replies: {} as Record<string, number> };
const open = new Set<Socket>();

function dial(port: number, crowd: Crowd, signal: AbortSignal): void {
  if (signal.aborted) return;
  const head = `${crowd.request} HTTP/1.1\r\nHost: ${LOOPBACK}\r\n`;
  const socket = connect({ host: LOOPBACK, port });
  const send = (requests: number): void => {
    counts.requests += requests;
    socket.write(crowd.manner === "dawdles" ? `${head}Padding: ${"x".repeat(8_000)}` : `${head}\r\n`.repeat(requests));
  };
  let tail = "";
  open.add(socket);
  socket.on("connect", () => {
    counts.connections++;
    send(crowd.depth);
  });
  socket.on("data", (bytes) => {
    const text = tail + bytes.toString("latin1");
    tail = text.slice(1 - STATUS_LINE_LENGTH);
    const codes = Array.from(text.matchAll(STATUS_LINE), ([, code]) => `with ${code}`);
    for (const code of codes) counts.replies[code] = (counts.replies[code] ?? 0) + 1;
    if (crowd.manner === "reads" && codes.length > 0) send(codes.length);
    else if (crowd.manner === "redials") socket.resetAndDestroy();
    else if (crowd.manner === "stalls") socket.pause();
  });
  socket.on("error", () => {});
  socket.on("close", () => {
    open.delete(socket);
    setTimeout(() => dial(port, crowd, signal), REDIAL_MS);
  });
}

const calls = {
  async flood(port: number, crowds: readonly Crowd[], seconds: number) {
    const signal = AbortSignal.timeout(seconds * 1_000);
    const gather = async (crowd: Crowd): Promise<void> => {
      for (let index = 1; index <= crowd.connections; index++) {
        dial(port, crowd, signal);
        if (index % OPENED_AT_A_TIME === 0) await pause(REDIAL_MS);
      }
    };
    await Promise.all([pause(seconds * 1_000), ...crowds.map(gather)]);
    for (const socket of open) socket.destroy();
    return counts;
  },
};
export type HttpFlooderCalls = typeof calls;
offer(calls);
