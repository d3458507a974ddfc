// Runs the long-lived parts of `serve` and `gateway`: their probes, their start, and their end at a signal.

import type { Command } from "commander";
import { collectDefaultMetrics, Registry } from "prom-client";
import { aborted, settledWithin } from "../../internal/async/index.ts";
import type { Logger } from "../../internal/runtime/telemetry.ts";
import { type Probes, serveHttp } from "../server/http.ts";
import { mistypedVariables } from "../settings/read.ts";
import type { SETTINGS, Values } from "../settings/schema.ts";
import { createLogger } from "./output/log.ts";
import { startTracing } from "./tracing/start.ts";

/** Well inside the 30 s that Kubernetes allows by default. */
const DRAIN_LIMIT_MS = 20_000;

type ProcessSettings = Pick<Values<typeof SETTINGS>, "http" | "logLevel" | "logFormat">;

export interface Service extends Probes {
  start(): Promise<void>;
  readonly closed: Promise<void>;
  close(): Promise<void>;
}

export function serviceLogger({ logLevel, logFormat }: ProcessSettings): Logger {
  const logger = createLogger(logLevel, logFormat);
  for (const variable of mistypedVariables(process.env))
    logger.warn(variable, "ignoring a variable that is no setting");
  return logger;
}

interface Running {
  readonly command: Command;
  readonly settings: ProcessSettings;
  readonly logger: Logger;
  readonly stop: AbortSignal;
}

/** /readyz gives the details of the first service. Resolves with whether all of them closed in time. */
export async function runServices(services: readonly [Service, ...Service[]], running: Running): Promise<boolean> {
  const { command, settings, logger, stop } = running;
  const processMetrics = new Registry();
  collectDefaultMetrics({ register: processMetrics });
  const probes: Probes = {
    readiness: () => ({ ...services[0].readiness(), ready: services.every((each) => each.readiness().ready) }),
    metrics: async () => (await Promise.all([...services, processMetrics].map((each) => each.metrics()))).join("\n"),
  };
  const version = command.parent?.version();
  const flushSpans = await startTracing(`contractbus-${command.name()}`, version, logger);
  const http = settings.http === "off" ? undefined : await serveHttp(settings.http, probes, logger);
  logger.info({ version, http: http?.url }, "starting");

  const run = async (): Promise<void> => {
    await Promise.all(services.map((each) => each.start()));
    logger.info({}, "ready");
    await Promise.race(services.map(({ closed }) => closed));
  };
  let drained: boolean;
  try {
    await Promise.race([run(), aborted(stop)]);
    logger.info({ signal: stop.reason }, "stopping");
  } finally {
    drained = await settledWithin(DRAIN_LIMIT_MS, Promise.all(services.map((each) => each.close())));
    await Promise.all([http?.close(), flushSpans()]);
  }
  if (drained) logger.info({}, "stopped");
  return drained;
}
