import type { Crowd, HttpFlooderCalls } from "../probes/http-flooder.ts";
import { breakdown, check, count, LOAD_SECONDS, type Scenario } from "../scenario.ts";
import { addTenant } from "../tenants.ts";

const METRICS = "GET /metrics";
const OTHER_REQUESTS = ["GET /readyz", "GET /healthz", "HEAD /readyz", "GET /absent", "POST /metrics"];
const ROUTES = [METRICS, "GET /readyz", "GET /healthz"];

/** A leader may drop a connection that pipelines, so some beside it ask in the ordinary way. */
function ordinary(request: string, connections: number): Crowd {
  return { request, connections, depth: 1, manner: "reads" };
}

function httpFlood(about: string, crowds: readonly Crowd[]): Scenario {
  return {
    about,
    populate: (cluster) => addTenant(cluster, { contracts: 100, events: 10_000 }),
    async *load(rig) {
      const flooder = rig.probe<HttpFlooderCalls>("http-flooder");
      const { connections, requests, replies } = await flooder.call("flood", rig.leader.httpPort, crowds, LOAD_SECONDS);
      const planned = crowds.reduce((sum, crowd) => sum + crowd.connections, 0);
      yield check(connections >= planned / 2, `${count(requests)} requests on ${count(connections)} connections`);
      yield check("with 200" in replies, `replies: ${breakdown(replies)}`);
    },
  };
}

export const HTTP_FLOODS: Record<string, Scenario> = {
  "http-metrics": httpFlood("100 connections ask for /metrics without a pause, half of them 200 times at once", [
    ordinary(METRICS, 50),
    { request: METRICS, connections: 50, depth: 200, manner: "reads" },
  ]),
  "http-probes": httpFlood(
    "150 connections ask for the health checks and for no route, most of them 1,000 times at once",
    OTHER_REQUESTS.flatMap((request) => [
      ordinary(request, 10),
      { request, connections: 20, depth: 1_000, manner: "reads" },
    ]),
  ),
  "http-connections": httpFlood(
    "6,000 connections that never finish their headers, and 600 that come back for each request",
    ROUTES.flatMap((request) => [
      { request, connections: 200, depth: 1, manner: "redials" },
      { request, connections: 2_000, depth: 1, manner: "dawdles" },
    ]),
  ),
  "http-slow-readers": httpFlood(
    "600 connections that stop reading, half of them with 2,000 requests under way",
    ROUTES.flatMap((request) => [1, 2_000].map((depth) => ({ request, connections: 100, depth, manner: "stalls" }))),
  ),
};
