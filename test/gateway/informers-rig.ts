// Real processes for the tests of Kubernetes clients: nats-server, `serve` on the shared API server, and gateways.
import { connect } from "../../src/index.ts";
import { closedAfter, eventually, freePort, privateNats, sharedCluster, startCli } from "../support/index.ts";

export type Served = Awaited<ReturnType<typeof served>>;

export async function served(flags: readonly string[] = []) {
  const [cluster, nats] = await Promise.all([sharedCluster(), privateNats()]);
  const serve = await startCli([
    "serve",
    "--kubeconfig",
    cluster.kubeconfig,
    "--nats",
    nats.url,
    "--http=off",
    ...flags,
  ]);
  await serve.printed(/"msg":"ready"/);
  const client = closedAfter(await connect({ servers: nats.url }));

  /** Resolves once the leader has just these events. It asks over NATS, so it warms no gateway. */
  function holds(workspace: string, names: readonly string[]): Promise<unknown> {
    return eventually(async () => {
      const held = await client.workspace(workspace).events.list();
      return String(held.map(({ name }) => name).sort()) === String(names.toSorted());
    });
  }

  /** A gateway that keeps its port when it is started again. `server` is what a Kubernetes client is given. */
  async function gateway(flags: readonly string[] = []) {
    const listen = `127.0.0.1:${await freePort()}`;
    const start = async () => {
      const program = await startCli(["gateway", "--listen", listen, "--nats", nats.url, "--http=off", ...flags]);
      await program.printed(/the gateway is listening/);
      return program;
    };
    let running = await start();
    return {
      server: `${flags.includes("--https-cert") ? "https" : "http"}://${listen}/clusters/${cluster.name}`,
      log: () => running.output.stderr,
      async down(meanwhile: () => Promise<unknown>): Promise<void> {
        await running.stop("SIGKILL");
        await meanwhile();
        running = await start();
      },
    };
  }

  return { cluster, holds, gateway };
}
