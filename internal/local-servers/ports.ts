import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { createServer } from "node:net";

export const LOOPBACK = "127.0.0.1";

/** These lie below the ports that Linux and macOS give to outgoing connections, which could take a port during a restart. */
const PORT_RANGE = [10_000, 32_768] as const;
const MAX_TRIES = 100;

/** A loopback port that is free now, and that no other call, in any process, gives while this process lives. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const port = randomInt(...PORT_RANGE);
    if ((await reserve(port)) && (await canListen(port))) return port;
  }
  throw new Error(`cannot listen on any port of ${LOOPBACK}`);
}

/** Holds the UDP port of the same number, as a lock that leaves the TCP port to a server and ends with this process. */
function reserve(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const lock = createSocket("udp4").unref();
    lock.once("error", () => lock.close(() => resolve(false)));
    lock.bind(port, LOOPBACK, () => resolve(true));
  });
}

function canListen(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = createServer();
    probe.once("error", () => resolve(false));
    probe.listen(port, LOOPBACK, () => probe.close(() => resolve(true)));
  });
}
