import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import type { Manifest } from "../../../internal/local-servers/kube-admin.ts";
import { pollUntil } from "../../../internal/local-servers/server-process.ts";
import { startProbe } from "../child.ts";
import { API_SERVER, OURS } from "../contenders.ts";
import { SYNC_LIMIT_SECONDS } from "../crowd.ts";
import { type Holding, holdsStored } from "../holding.ts";
import { workspaceOf } from "../input.ts";
import { type RealCluster, withRealCluster } from "../real-cluster.ts";
import type { Bench, Scenario } from "../scenario.ts";

interface Side {
  readonly name: string;
  readonly probe: string;
  /** The probe's function that starts every reader and gives the seconds until all are synced, and its arguments. */
  readonly call: readonly [string, ...unknown[]];
}

/**
 * 1,000 readers in one Node process, each on its own connection, share 20 workspaces of 50 events, and must then each
 * get a change. Subscribers use NATS without TLS, and also get the contracts. The others list from the real API
 * server's cache over TLS, and then open a watch.
 */
export const listAndWatch: Scenario = (bench) =>
  withRealCluster(bench, async (cluster) => {
    const { server, natsUrl, token, readers } = cluster;
    const connections = readers.map((namespace) => [{ workspace: workspaceOf(namespace) }]);
    const sides: Side[] = [
      { name: OURS, probe: "subscribers", call: ["subscribe", "watch", natsUrl, connections, SYNC_LIMIT_SECONDS] },
      { name: API_SERVER, probe: "listers", call: ["listAndWatch", { ...server.access, token }, readers] },
    ];
    for (let round = 0; round < bench.rounds; round++) for (const side of sides) await measure(bench, cluster, side);
  });

/** Each reader must hold exactly its namespace's events, and must then get a change. */
async function measure(bench: Bench, cluster: RealCluster, { name, probe, call }: Side): Promise<void> {
  const readers = startProbe(probe);
  const holdAll = async (): Promise<boolean> => {
    const holdings = await readers.call<Holding[]>("holdings");
    return cluster.readers.every((namespace, index) =>
      holdsStored(holdings[index] ?? {}, cluster.events.get(namespace) as Manifest[]),
    );
  };
  try {
    // The first answer also shows that the process has started, which is not to count as its CPU time.
    assert(!(await holdAll()), "the readers hold events before they have asked");
    const before = { servers: cluster.cpuSeconds(), readers: readers.cpuSeconds };
    const seconds = await readers.call<number | null>(...call);
    assert(seconds !== null, `the readers were not synced after ${SYNC_LIMIT_SECONDS} s`);
    bench.record("readersSync", name, seconds);
    bench.record("readersServerCpu", name, cluster.cpuSeconds() - before.servers);
    bench.record("readersOwnCpu", name, readers.cpuSeconds - before.readers);
    assert(await holdAll(), `a reader of ${name} does not hold its namespace's events`);
    await cluster.changeOneEach(randomUUID());
    await pollUntil(`every reader of ${name} to get its change`, holdAll);
  } finally {
    await readers.stop();
  }
}
