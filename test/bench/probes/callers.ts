// Many streams of the gateway, each on a connection of its own, which stay open until the process ends.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import pMap from "p-map";
import { offer, stamp } from "../child.ts";
import { type Holding, hold } from "../holding.ts";

/** This many wait for their replay at a time, which keeps within the server's queue of new connections. */
const OPENING = 100;

export interface StreamRequest {
  readonly path: string;
  readonly token?: string;
}

/** One change, as every stream got it. */
export interface Arrival {
  /** When each stream had the whole line. */
  readonly stamps: number[];
  /** Each line that came, once. */
  readonly lines: string[];
}

/** A line is only stamped as it comes. It is parsed later, so one stream's parsing never delays another's stamp. */
class Stream {
  readonly holding: Holding = {};
  readonly #unread: { line: string; at: number }[] = [];
  #wake = (): void => {};

  constructor(response: http.IncomingMessage) {
    let rest = "";
    response.setEncoding("utf8").on("data", (text: string) => {
      const at = stamp();
      const lines = (rest + text).split("\n");
      rest = lines.pop() ?? "";
      for (const line of lines) if (line !== "") this.#unread.push({ line, at });
      if (this.#unread.length > 0) this.#wake();
    });
    response.on("close", () => assert.fail("the server closed a stream"));
  }

  async next(): Promise<{ line: string; at: number }> {
    if (this.#unread.length === 0) await new Promise<void>((resolve) => (this.#wake = resolve));
    return this.#unread.shift() ?? assert.fail();
  }

  take(line: string): void {
    const { type, change } = JSON.parse(line);
    assert.equal(type, "change", `a stream got ${line}`);
    hold(this.holding, change);
  }
}

let streams: Stream[] = [];
/** The lines of the first stream before `synced`, and that one. */
const replay: string[] = [];

offer({
  async open({ url, ca }: { url: string; ca?: string }, requests: StreamRequest[]) {
    const client = ca ? https : http;
    const agent = new client.Agent({ ca, keepAlive: true });
    const open = async ({ path, token }: StreamRequest, index: number): Promise<Stream> => {
      const headers = token ? { authorization: `Bearer ${token}` } : {};
      const [response] = await once(client.get(url + path, { agent, headers }), "response");
      assert.equal(response.statusCode, 200, `${path} answered ${response.statusCode}`);
      const stream = new Stream(response);
      while (true) {
        const { line } = await stream.next();
        if (index === 0) replay.push(line);
        if (line === '{"type":"synced"}') return stream;
        if (line !== '{"type":"reset"}') stream.take(line);
      }
    };
    streams = await pMap(requests, open, { concurrency: OPENING });
  },

  /** Waits for one more line on every stream, which must be a change. */
  async next(): Promise<Arrival> {
    const items = await Promise.all(streams.map((stream) => stream.next()));
    for (const [index, { line }] of items.entries()) streams[index]?.take(line);
    return { stamps: items.map(({ at }) => at), lines: [...new Set(items.map(({ line }) => line))] };
  },

  replay: () => replay,
  holdings: () => streams.map(({ holding }) => holding),
});
