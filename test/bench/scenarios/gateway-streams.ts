import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { selfSigned } from "../../kube/certificates.ts";
import { withCallers } from "../callers.ts";
import { OURS } from "../contenders.ts";
import { streamPathOf, withGateway } from "../gateway.ts";
import { groupBy, Input, workspaceOf } from "../input.ts";
import type { Scenario } from "../scenario.ts";
import { whileServed } from "../trial.ts";

const STREAMS_EACH = 10;
const TRANSPORTS = [
  { isTls: false, resident: "streamResident", collected: "streamCollected", live: "streamLive" },
  { isTls: true, resident: "tlsStreamResident", collected: "tlsStreamCollected", live: "tlsStreamLive" },
] as const;

/**
 * 10 streams for each of 1,000 workspaces of 10 events, each on its own connection, under `--auth tokens`. They open
 * 100 at a time, and each must then receive a change. The memory is compared with that of the same gateway before its
 * first request, when it held no records, after a full garbage collection.
 */
export const gatewayStreams: Scenario = async (bench) => {
  const input = new Input({ workspaces: bench.sized(1_000), contracts: 1, events: 10 });
  const tenants = Array.from(
    groupBy(input.events, ({ namespace }) => namespace),
    ([namespace, events]) => ({ namespace, events, path: streamPathOf(workspaceOf(namespace)), token: randomUUID() }),
  );
  const callers = Array.from({ length: STREAMS_EACH }, () => tenants).flat();

  const fileFlag = async (name: string, content: string): Promise<string[]> => {
    await writeFile(join(bench.directory, name), content);
    return [`--${name}`, join(bench.directory, name)];
  };
  const tokens = tenants.map(({ namespace, token }) => ({
    name: namespace,
    token,
    workspaces: [workspaceOf(namespace)],
  }));
  const authFlags = ["--auth", "tokens", ...(await fileFlag("tokens", JSON.stringify(tokens)))];
  const { cert, key } = selfSigned("gateway");
  const tlsFlags = [...(await fileFlag("https-cert", cert)), ...(await fileFlag("https-key", key))];

  await whileServed(bench, input, async (trial) => {
    for (const { isTls, resident, collected, live } of TRANSPORTS) {
      const flags = isTls ? [...authFlags, ...tlsFlags] : authFlags;
      const options = { natsUrl: trial.stream.server.url, flags, hasMemoryProbe: true };
      await withGateway(bench, options, async (gateway, url) => {
        const before = await gateway.call<NodeJS.MemoryUsage>("memory");
        await withCallers({ url, ca: isTls ? cert : undefined }, callers, async (probe) => {
          await trial.play(input.changeEvents(tenants.flatMap(({ events }) => events.slice(0, 1))));
          await probe.call("next");
          const forEach = (bytes: number): number => bytes / 1e3 / callers.length;
          bench.record(resident, OURS, forEach(gateway.residentBytes - before.rss));
          const after = await gateway.call<NodeJS.MemoryUsage>("memory");
          bench.record(collected, OURS, forEach(after.rss - before.rss));
          bench.record(live, OURS, forEach(after.heapUsed + after.external - before.heapUsed - before.external));
        });
      });
    }
  });
};
