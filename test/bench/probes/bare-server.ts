// The least that a Node server can do for many streams: it copies whatever comes on one socket to every open response.
import { once } from "node:events";
import { createServer, type ServerResponse } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { LOOPBACK } from "../../../internal/local-servers/ports.ts";
import { offer } from "../child.ts";

offer({
  /** Gives its URL. Each response begins with `replay`. */
  async listen(feedPort: number, replay: string) {
    const responses: ServerResponse[] = [];
    const server = createServer((_, response) => {
      response.write(replay);
      responses.push(response);
    });
    const feed = connect(feedPort, LOOPBACK).on("data", (bytes) => {
      for (const response of responses) response.write(bytes);
    });
    await Promise.all([once(feed, "connect"), once(server.listen(0, LOOPBACK), "listening")]);
    return `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
  },
});
