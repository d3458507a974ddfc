import { randomInt } from "node:crypto";
import { createServer } from "node:net";

export const LOOPBACK = "127.0.0.1";

/** Below the range that Linux and macOS give to outgoing connections, which could take a port during a restart. */
const PORT_RANGE = [10_000, 32_768] as const;
const MAX_TRIES = 100;

const handedOut = new Set<number>();

/** A loopback port that is free now, and that this process has not been given before. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const port = randomInt(...PORT_RANGE);
    if (handedOut.has(port)) continue;
    handedOut.add(port);
    if (await canListen(port)) return port;
  }
  throw new Error(`cannot listen on any port of ${LOOPBACK}`);
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = createServer();
    probe.once("error", () => resolve(false));
    probe.listen(port, LOOPBACK, () => probe.close(() => resolve(true)));
  });
}
