import type { Command } from "commander";
import { gatewayOptionsOf, readSettings } from "../../settings/read.ts";
import { GATEWAY_COMMAND_SETTINGS, GATEWAY_SECTIONS } from "../../settings/schema.ts";
import { addServeFlags } from "../flags.ts";
import { limitHeapGrowth } from "../heap-growth.ts";
import { runServices, serviceLogger } from "../service.ts";
import { interruption } from "../signals.ts";

export function define(command: Command): void {
  addServeFlags(command, GATEWAY_SECTIONS).action(() => gateway(command));
}

async function gateway(command: Command): Promise<void> {
  const settings = readSettings(GATEWAY_COMMAND_SETTINGS, command.opts(), process.env);
  const logger = serviceLogger(settings);
  const stop = interruption();
  limitHeapGrowth();
  const { Gateway } = await import("../../gateway/gateway.ts");
  const options = gatewayOptionsOf(settings);
  if (options.auth === undefined && Object.keys(options.sources).length > 0) {
    logger.warn({}, "anybody on this machine may call: the source settings have no effect without --auth kubernetes");
  }
  const service = new Gateway({ ...options, listen: settings.listen, logger });
  await runServices([service], { command, settings, logger, stop });
}
