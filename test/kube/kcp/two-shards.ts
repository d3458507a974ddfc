import { anEvent } from "../../support/index.ts";
import { startStandIn } from "./stand-in.ts";

/** `root:s0` is on the root shard and `root:s1` on a second one. Each has the event `key`. */
export async function twoShards({ withPath = true } = {}) {
  const kcp = await startStandIn({ shards: 2 });
  kcp.showsLogicalClusters = !withPath;
  for (const shard of [0, 1]) {
    await kcp.createWorkspace(`root:s${shard}`, shard);
    await kcp.bind(`root:s${shard}`, { withPath });
    await kcp.create(`root:s${shard}`, anEvent("key"));
  }
  return { kcp, endpoints: kcp.shards.map((shard) => kcp.endpointOf(shard)) };
}
