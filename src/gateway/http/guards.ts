// Checks that come before a request's body is read, and before its caller is known.
import type { FastifyInstance, FastifyRequest } from "fastify";
import { orUndefined } from "../../../api/errors.ts";
import { GATEWAY_LIMITS } from "../../../api/gateway.ts";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { isLoopback } from "../../settings/addresses.ts";
import { Refusal } from "./refusal.ts";

/**
 * Without tokens, any web page could use its visitor's place on the network. A page of another site sends its `Origin`.
 * One whose name has been pointed at loopback is of the same origin, and only its `Host` gives it away.
 */
export function guardAgainstPages(
  { headers: { host = "", origin } }: FastifyRequest,
  corsOrigins: readonly string[],
  openTo: "loopback" | "network",
): void {
  if (openTo === "loopback" && !isLoopback(host.replace(/:\d+$/, ""))) {
    throw new Refusal("forbidden", "with --auth none on loopback, the Host header must name loopback");
  }
  if (origin === undefined || corsOrigins.includes(origin) || orUndefined(() => new URL(origin).host) === host) return;
  throw new Refusal("forbidden", "with --auth none, a page of another origin must be listed in --cors-origins");
}

/** Keeps one address from filling the memory with bodies that it sends slowly. */
export function limitLargeBodies(app: FastifyInstance): void {
  const counts = new Map<string, number>();
  app.addHook("onRequest", async ({ headers, ip, raw }) => {
    if (!headers["transfer-encoding"] && Number(headers["content-length"] ?? 0) <= WATCH_LIMITS.requestBytes) return;
    const count = counts.get(ip) ?? 0;
    if (count >= GATEWAY_LIMITS.largeBodies) {
      throw new Refusal("rate-limited", "too many large requests are on their way from this address");
    }
    counts.set(ip, count + 1);
    raw.once("close", () => {
      const left = (counts.get(ip) ?? 1) - 1;
      if (left > 0) counts.set(ip, left);
      else counts.delete(ip);
    });
  });
}
