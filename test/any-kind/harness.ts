import { createBus } from "../../src/index.ts";
import { captureLogs, closedAfter, runCli, startCli } from "../support/index.ts";

export async function embedded(options: object) {
  const logs = captureLogs();
  const bus = closedAfter(createBus({ ...options, logger: logs.logger }));
  await bus.start();
  return { bus, logs };
}

/** `contractbus serve`, and the other commands with the same NATS. Their output has single spaces. */
export async function served(kubeconfig: string, nats, flags: string[]) {
  const serve = await startCli([
    "serve",
    "--kubeconfig",
    kubeconfig,
    "--nats",
    nats.url,
    "--http",
    "127.0.0.1:0",
    ...flags,
  ]);
  await serve.printed(/"msg":"ready"/);
  const [, http] = await serve.printed(/"http":"([^"]+)"/);
  const run = async (...args: string[]) => {
    const { code, stdout, stderr } = await runCli([...args, "--nats", nats.url]);
    return { code, stdout: stdout.replace(/ +/g, " "), stderr };
  };
  return { serve, run, metrics: async () => (await fetch(`${http}/metrics`)).text() };
}
