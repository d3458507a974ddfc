import { childController } from "../../internal/async/index.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { CachePoller } from "../../internal/topics/cache/poller/poller.ts";
import { openSources } from "../../src/server/sources.ts";
import { cleanUp, closedAfter, eventually, tempFile } from "../support/index.ts";
import { memoryMeter, snapshotServer } from "./setup.ts";

/** A poller on a real source, which the test ticks. `tap` sees each of its requests, and can hold back its watches. */
export async function pollerOn(options) {
  const [real] = openSources(options, new Telemetry()).map(closedAfter);
  const tap = { writes: [], beforeWrite: async (_write) => {}, isLagging: false, isLeading: true };
  const watches = [];
  const source = {
    name: real.name,
    watch(query, sink) {
      watches.push(real.watch(query, { ...sink, changed: (batch) => tap.isLagging || sink.changed(batch) }));
      return watches.at(-1);
    },
    async collection(workspace, resource) {
      const collection = await real.collection(workspace, resource);
      const request = async (sent) => {
        if (sent.method) {
          tap.writes.push([sent.method, resource.kind, ...(sent.segments?.slice(0, 1) ?? [])].join(" "));
          await tap.beforeWrite(tap.writes.at(-1));
        }
        return collection.request(sent);
      };
      return collection && { request };
    },
  };

  const server = await snapshotServer();
  const meter = memoryMeter();
  const problems = {};
  const term = childController();
  cleanUp(() => term.abort());
  const tokenFile = await tempFile("token", "good");
  const poller = new CachePoller({
    source,
    url: server.url,
    tokenFile,
    telemetry: new Telemetry(undefined, meter),
    signal: term.signal,
    isLeading: () => tap.isLeading,
    report: (name, problem) => Object.assign(problems, { [name]: problem }),
  });
  await eventually(() => watches.every((watch) => watch.health().reason !== "starting"));

  /** Resolves with the writes that the tick sent. */
  const tick = async () => {
    await poller.tick();
    return tap.writes.splice(0).sort();
  };
  return { poller, tick, server, meter, problems, tap, term, tokenFile };
}
