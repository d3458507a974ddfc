import type { Command } from "commander";
import { collectDefaultMetrics, Registry } from "prom-client";
import { ContractBusError } from "../../../api/errors.ts";
import { aborted, settledWithin } from "../../../internal/async/index.ts";
import { type Probes, serveHttp } from "../../server/http.ts";
import { busOptionsOf, mistypedVariables, readSettings, settingsPathOf } from "../../settings/read.ts";
import { SETTINGS, type Values } from "../../settings/schema.ts";
import { addServeFlags } from "../flags.ts";
import { limitHeapGrowth } from "../heap-growth.ts";
import { createLogger } from "../output/log.ts";
import { reloadOnChange } from "../reloading.ts";
import { interruption } from "../signals.ts";

/** Well inside the 30 s that Kubernetes allows by default. */
const DRAIN_LIMIT_MS = 20_000;

export function define(command: Command): void {
  addServeFlags(command).action(() => serve(command));
}

async function serve(command: Command): Promise<void> {
  const read = (): Values<typeof SETTINGS> => readSettings(SETTINGS, command.opts(), process.env);
  const settings = read();
  const logger = createLogger(settings.logLevel, settings.logFormat);
  for (const variable of mistypedVariables(process.env))
    logger.warn(variable, "ignoring a variable that is no setting");

  const stop = interruption();
  limitHeapGrowth();
  // Loaded only now, so that help and wrong settings do not wait for the Kubernetes client.
  const { EmbeddedBus } = await import("../../server/bus.ts");
  const bus = new EmbeddedBus({ ...busOptionsOf(settings), logger });
  const path = settingsPathOf(command.opts(), process.env);
  if (path !== undefined) reloadOnChange({ path, settings, read, bus, logger }, stop);

  const processMetrics = new Registry();
  collectDefaultMetrics({ register: processMetrics });
  const probes: Probes = {
    readiness: () => bus.readiness(),
    metrics: async () => `${await bus.metrics()}\n${await processMetrics.metrics()}`,
  };
  const http = settings.http === "off" ? undefined : await serveHttp(settings.http, probes, logger);
  logger.info({ version: command.parent?.version(), http: http?.url }, "starting");

  const run = async (): Promise<void> => {
    await bus.start();
    logger.info({}, "ready");
    await bus.closed;
  };
  let drained: boolean;
  try {
    await Promise.race([run(), aborted(stop)]);
    logger.info({ signal: stop.reason }, "stopping");
  } finally {
    drained = await settledWithin(DRAIN_LIMIT_MS, bus.close());
    await http?.close();
  }
  if (!drained) throw new ContractBusError("gave up waiting for the drain; the next leader publishes what is missing");
  logger.info({}, "stopped");
}
