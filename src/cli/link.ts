import type { Command } from "commander";
import { ContractBusError } from "../../api/errors.ts";
import { jetStreamRefusal } from "../../internal/nats/connection/jetstream-errors.ts";
import { type Link, natsProblem, permissionViolation } from "../../internal/nats/connection/link.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { checkServerOf } from "../../internal/nats/connection/server-version.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { natsOptions } from "./flags.ts";

/** Connects with the command's NATS settings, runs `use`, and disconnects. */
export async function withLink<Value>(command: Command, use: (link: Link) => Promise<Value>): Promise<Value> {
  const link = await openConnection(natsOptions(command), new Telemetry().log);
  try {
    checkServerOf(link, 1);
    return await use(link);
  } catch (cause) {
    throw permissionViolation(cause) || jetStreamRefusal(cause)
      ? new ContractBusError(natsProblem(cause), { cause })
      : cause;
  } finally {
    await link.close();
  }
}
