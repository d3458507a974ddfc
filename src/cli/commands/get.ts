import type { Command } from "commander";
import { ContractBusError, messageOf, StaleError } from "../../../api/errors.ts";
import { DAY } from "../../settings/durations.ts";
import { readFlags } from "../../settings/read.ts";
import { milliseconds } from "../../settings/rules.ts";
import { setting } from "../../settings/schema.ts";
import { headingsOf, rowOf } from "../../tables/rows.ts";
import { printTable } from "../output/table.ts";
import { note, printJson } from "../output/terminal.ts";
import { addReadingFlags, type Reading, whileReading } from "../reading.ts";

const FLAGS = {
  timeout: setting(milliseconds(1, DAY), "duration", "how long to wait for the state to be known", "30s"),
};

export function define(command: Command): void {
  addReadingFlags(command, FLAGS).action(() => {
    const { timeout } = readFlags(FLAGS, command.opts());
    return whileReading(command, (reading) => get(reading, timeout));
  });
}

async function get(reading: Reading, timeoutMs?: number): Promise<void> {
  const { reader, topic, filters, json, workspaces } = reading;
  const changes = await reader.list({ ...filters, timeoutMs }).catch(async (error: unknown) => {
    const others = error instanceof StaleError && error.reason === "not-served" && (await reading.otherTopics());
    throw others ? new ContractBusError(`${messageOf(error)}\n${others}`) : error;
  });
  if (changes.length === 0) await sayNone(reading);
  else if (json) for (const change of changes) printJson({ type: "change", change });
  else printTable([headingsOf(topic, workspaces), ...changes.map((change) => rowOf(topic, change, workspaces))]);
}

async function sayNone({ topic, filters, json, workspaces, warnIfUnknown }: Reading): Promise<void> {
  if ((await warnIfUnknown()) === "unbound" || json) return;
  const { contract, labels, fields, shard } = filters;
  const matching = (labels ?? fields ?? shard) === undefined ? "" : "matching ";
  const which = contract === undefined ? "" : ` of the contract ${JSON.stringify(contract)}`;
  const where = workspaces ? " in any workspace that matches" : "";
  note(`There are no ${matching}${topic === "cache" ? "cache objects" : topic}${which}${where}.`);
}
