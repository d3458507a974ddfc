import { isIP, isIPv6, SocketAddress } from "node:net";
import type { MooncakeResolution } from "../../../api/engines.ts";

/** `host:port` or `[host]:port`, and then perhaps a device, as in `:npu_1`. */
const SEGMENT_NAME = /^(?:\[(?<bracketed>[^\]]+)\]|(?<bare>[\d.:a-fA-F]+)):(?<port>\d{1,5})(?::[a-z]+_\d+)?$/;
const MAX_NAME_LENGTH = 128;

export const UNRESOLVED: MooncakeResolution = { resolved: false, source: "unresolved" };

/**
 * Reads the reply to a Mooncake master's `/get_all_segments`, and gives a function that resolves a pod by its IPs.
 * The first line for an address wins. A line whose host is not an IP address names no pod: nothing is looked up in DNS.
 */
export function segmentResolver(reply: string): (podIPs: readonly string[]) => MooncakeResolution {
  const byAddress = new Map<string, MooncakeResolution>();
  for (const line of reply.split("\n")) {
    const transportEndpoint = line.trim();
    if (transportEndpoint.length > MAX_NAME_LENGTH) continue;
    const { bracketed, bare, port } = SEGMENT_NAME.exec(transportEndpoint)?.groups ?? {};
    const host = bracketed ?? bare ?? "";
    const transferPort = Number(port);
    if (!isIP(host) || transferPort > 65_535) continue;
    const address = canonical(host);
    if (byAddress.has(address)) continue;
    byAddress.set(address, { resolved: true, source: "master-segment", transportEndpoint, host, transferPort });
  }
  return (podIPs) => podIPs.flatMap((ip) => byAddress.get(canonical(ip)) ?? [])[0] ?? UNRESOLVED;
}

/** One IPv6 address has many spellings. */
function canonical(ip: string): string {
  return isIPv6(ip) && !ip.includes("%") ? new SocketAddress({ address: ip, family: "ipv6" }).address : ip;
}
