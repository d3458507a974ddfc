import { isIP, isIPv6, SocketAddress } from "node:net";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import type { MooncakeResolution } from "../../../api/engines.ts";

/** `host:port` or `[host]:port`, and then perhaps a device, as in `:npu_1`. */
const ENDPOINT = /^(?:\[(?<bracketed>[^\]]+)\]|(?<bare>[\d.:a-fA-F]+)):(?<port>\d{1,5})(?::[a-z]+_\d+)?$/;
const MAX_ENDPOINT_LENGTH = 128;

export const UNRESOLVED: MooncakeResolution = { resolved: false, source: "unresolved" };

export interface Segment {
  readonly name: string;
  /** Where its transfer engine listens, if the master says. With `P2PHANDSHAKE`, the port differs from the port in `name`. */
  readonly endpoint?: string;
}

const detailsSchema = z
  .object({
    total_segments: z.int().optional(),
    segments: z.array(
      z.object({ segment_name: z.string(), te_endpoint: z.string().optional(), status: z.string().default("OK") }),
    ),
  })
  .refine(({ total_segments, segments }) => (total_segments ?? segments.length) === segments.length);

/** Reads a master's `/get_segments_detail`. It keeps the segments that `/get_all_segments` would list. */
export function readSegmentDetails(reply: string): Segment[] {
  const details = readJson(detailsSchema, reply);
  if (!details) throw new TypeError("the reply is not a whole list of segments");
  return details.segments
    .filter(({ status }) => status === "OK")
    .map(({ segment_name, te_endpoint }) => ({ name: segment_name, endpoint: te_endpoint }));
}

/** Reads a master's `/get_all_segments`, which has a name on each line. */
export function readSegmentNames(reply: string): Segment[] {
  // Another server's page would otherwise read as a master with no segments.
  if (/^\s*[<{]|\S \S/.test(reply)) throw new TypeError("the reply is not a list of segments");
  return reply.split("\n").map((line) => ({ name: line.trim() }));
}

/**
 * Gives a function that resolves a pod by its IPs. The first segment whose name or endpoint has the address wins.
 * A host that is not an IP address names no pod: nothing is looked up in DNS.
 */
export function segmentResolver(segments: readonly Segment[]): (podIPs: readonly string[]) => MooncakeResolution {
  const byAddress = new Map<string, MooncakeResolution>();
  for (const { name, endpoint = "" } of segments) {
    const places = [endpoint, name].flatMap((text) => parseEndpoint(text) ?? []);
    const [best] = places;
    if (!best) continue;
    for (const address of places.map(({ host }) => canonical(host))) {
      if (!byAddress.has(address)) byAddress.set(address, { resolved: true, source: "master-segment", ...best });
    }
  }
  return (podIPs) => podIPs.flatMap((ip) => byAddress.get(canonical(ip)) ?? [])[0] ?? UNRESOLVED;
}

function parseEndpoint(transportEndpoint: string) {
  if (transportEndpoint.length > MAX_ENDPOINT_LENGTH) return undefined;
  const { bracketed, bare, port } = ENDPOINT.exec(transportEndpoint)?.groups ?? {};
  const host = bracketed ?? bare ?? "";
  const transferPort = Number(port);
  return isIP(host) && transferPort <= 65_535 ? { transportEndpoint, host, transferPort } : undefined;
}

/** One IPv6 address has many spellings. */
function canonical(ip: string): string {
  return isIPv6(ip) && !ip.includes("%") ? new SocketAddress({ address: ip, family: "ipv6" }).address : ip;
}
