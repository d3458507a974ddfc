import { statSync } from "node:fs";
import type { Command } from "commander";
import { ContractBusError, UsageError } from "../../../api/errors.ts";
import type { Logger } from "../../../internal/runtime/telemetry.ts";
import { GATEWAY_OPTIONS } from "../../settings/gateway-options.ts";
import { busOptionsOf, gatewayOptionsOf, readSettings, settingsPathOf } from "../../settings/read.ts";
import { flagOf, SETTINGS, type Values } from "../../settings/schema.ts";
import { addServeFlags } from "../flags.ts";
import { limitHeapGrowth } from "../heap-growth.ts";
import { reloadOnChange } from "../reloading.ts";
import { runServices, type Service, serviceLogger } from "../service.ts";
import { interruption } from "../signals.ts";

export function define(command: Command): void {
  addServeFlags(command).action(() => serve(command));
}

async function serve(command: Command): Promise<void> {
  const read = (): Values<typeof SETTINGS> => readSettings(SETTINGS, command.opts(), process.env);
  const settings = read();
  const logger = serviceLogger(settings);
  const stop = interruption();
  limitHeapGrowth();
  const gateways = await gatewaysOf(settings, logger);
  // Loaded only now, so that help and wrong settings do not wait for the Kubernetes client.
  const { EmbeddedBus } = await import("../../server/bus.ts");
  const bus = new EmbeddedBus({ ...busOptionsOf(settings), logger });
  const path = settingsPathOf(command.opts(), process.env);
  if (path !== undefined) reloadOnChange({ path, settings, read, bus, logger }, stop);

  if (await runServices([bus, ...gateways], { command, settings, logger, stop })) return;
  throw new ContractBusError("gave up waiting for the drain; the next leader publishes what is missing");
}

/** The gateway has a connection of its own, so that its callers cannot delay what the bus sends. */
async function gatewaysOf(settings: Values<typeof SETTINGS>, logger: Logger): Promise<Service[]> {
  const { gateway: listen = "off" } = settings;
  if (listen === "off") {
    const idle = Object.keys(GATEWAY_OPTIONS).filter((key) => key in settings);
    if (idle.length > 0) logger.warn({ settings: idle.map(flagOf) }, "these have no effect on serve without --gateway");
    return [];
  }
  const options = gatewayOptionsOf(settings);
  const kubeconfigs = [options.sources, ...(options.sources.sources ?? [])].map(({ kubeconfig }) => kubeconfig);
  const isPipe = (path: unknown) => typeof path === "string" && statSync(path, { throwIfNoEntry: false })?.isFIFO();
  if (options.auth === "kubernetes" && kubeconfigs.some(isPipe)) {
    throw new UsageError("the bus and its gateway each read the kubeconfig, so it must be a file, and not a pipe");
  }
  const { Gateway } = await import("../../gateway/gateway.ts");
  return [new Gateway({ ...options, listen, listenFlag: "--gateway", logger })];
}
