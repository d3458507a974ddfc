import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { parse } from "yaml";
import { cleanUp, privateCluster } from "../support/index.ts";
import { snapshotBody } from "./builders.ts";

export const INDEX = {
  apiVersion: "inferencecache.io/v1alpha1",
  kind: "CacheIndex",
  metadata: { name: "cluster-default" },
};

/** Point INFERENCE_CACHE_CRDS at inference-cache's `config/crd/bases` to run the same tests on its own CRDs. */
export async function cacheCrd(plural) {
  const directory = process.env.INFERENCE_CACHE_CRDS ?? join(import.meta.dirname, "fixtures");
  return parse(await readFile(join(directory, `inferencecache.io_${plural}.yaml`), "utf8"));
}

/** Private, since a cluster has just one CacheIndex. */
export async function cacheCluster() {
  const cluster = await privateCluster({ crds: "none" });
  const plurals = ["cacheindices", "cachebackends", "cachetenants"];
  await Promise.all(plurals.map(async (plural) => cluster.admin.installCrd(await cacheCrd(plural))));
  return cluster;
}

/** Stands in for inference-cache's server. `serve` sets the snapshot, and `answer` may be replaced to misbehave. */
export async function snapshotServer() {
  const server = createServer((request, reply) => {
    fake.requests.push(request);
    fake.answer(reply, request);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => server.close().closeAllConnections());
  const fake = {
    url: `http://127.0.0.1:${server.address().port}/snapshot`,
    requests: [],
    answer: (reply, _request) => reply.end(snapshotBody()),
    serve(fields) {
      fake.answer = (reply) => reply.end(snapshotBody(fields));
    },
  };
  return fake;
}

/** A meter whose `read(name)` gives each series of a metric, under the value of its last label. */
export function memoryMeter() {
  const readers = new Set();
  const collect = ({ name }, _type, samples, signal) => {
    const reader = { name, samples };
    readers.add(reader);
    signal?.addEventListener("abort", () => readers.delete(reader));
  };
  return {
    collect,
    histogram: () => () => {},
    counter(metric, labels) {
      let total = 0;
      collect(metric, "counter", () => [[labels, total]]);
      return (amount = 1) => {
        total += amount;
      };
    },
    read(name) {
      const series = {};
      for (const [labels, value] of [...readers].flatMap((each) => (each.name === name ? [...each.samples()] : []))) {
        const key = Object.values(labels).at(-1) ?? "";
        series[key] = (series[key] ?? 0) + value;
      }
      return series;
    },
  };
}
