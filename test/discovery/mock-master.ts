import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { cleanUp, eventually } from "../support/index.ts";
import { aPod, MASTER_LABELS } from "./builders.ts";

/** A Mooncake master on loopback. `pod()` is the only way in which these tests make a master that gets polled. */
export async function mockMaster(segments: readonly string[] = [], host = "127.0.0.1") {
  const listing = (names: readonly string[]) => (reply: ServerResponse) =>
    void reply.end(names.map((name) => `${name}\n`).join(""));
  let answer = listing(segments);
  const paths: unknown[] = [];
  const server = createServer((request, reply) => {
    paths.push(request.url);
    answer(reply);
  }).listen(0, host);
  await once(server, "listening");
  cleanUp(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;

  return {
    port,
    paths,
    pod: (name = "master-0", parts: Parameters<typeof aPod>[2] = {}) =>
      aPod(name, host, { labels: MASTER_LABELS, ports: { "http-api": port, rpc: 50_052 }, ...parts }),
    lists(...names: string[]) {
      answer = listing(names);
    },
    answers(how: (reply: ServerResponse) => void) {
      answer = how;
    },
    /** Keeps the next poll waiting, and resolves with a function that answers it and those after it. */
    holdNext: () =>
      new Promise<(...names: string[]) => void>((held) => {
        answer = (reply) =>
          held((...names) => {
            answer = listing(names);
            answer(reply);
          });
      }),
    /** Resolves once a poll that began after this call has been dealt with, which the start of another shows. */
    async polled() {
      const wanted = paths.length + 2;
      await eventually(() => paths.length >= wanted);
    },
  };
}
