import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { cleanUp, eventually } from "../support/index.ts";
import { aPod, MASTER_LABELS } from "./builders.ts";

/** A segment's name, or else its entry in `/get_segments_detail`. */
type Segment = string | { segment_name: string; te_endpoint?: string; status?: string };

function listing(segments: readonly Segment[]) {
  const details = segments.map((one) => (typeof one === "string" ? { segment_name: one, te_endpoint: one } : one));
  return (reply: ServerResponse) =>
    void reply.end(
      reply.req.url === "/get_segments_detail"
        ? JSON.stringify({ total_segments: details.length, segments: details.map((one) => ({ status: "OK", ...one })) })
        : details.map(({ segment_name }) => `${segment_name}\n`).join(""),
    );
}

/** A Mooncake master on loopback. `pod()` is the only way in which these tests make a master that gets polled. */
export async function mockMaster(segments: readonly Segment[] = [], host = "127.0.0.1") {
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
    lists(...listed: Segment[]) {
      answer = listing(listed);
    },
    standsBy() {
      const refusal = { success: false, error_code: -1011, error_message: "service plane is not active" };
      answer = (reply) => void reply.writeHead(503).end(JSON.stringify(refusal));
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
