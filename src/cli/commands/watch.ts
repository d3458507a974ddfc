import type { Command } from "commander";
import { itemPrinter } from "../output/items.ts";
import { drained, printJson, warn } from "../output/terminal.ts";
import { addReadingFlags, type Reading, whileReading } from "../reading.ts";
import { interruption } from "../signals.ts";

export function define(command: Command): void {
  addReadingFlags(command).action(() => whileReading(command, watch));
}

async function watch({ reader, topic, filters, json, workspaces, warnIfUnknown, otherTopics }: Reading): Promise<void> {
  const signal = interruption();
  const show = json ? printJson : itemPrinter(topic, workspaces);
  let hasState = false;
  for await (const item of reader.watch({ ...filters, signal })) {
    show(item);
    if (item.type === "synced" && !hasState) await warnIfUnknown();
    const others = item.type === "stale" && item.reason === "not-served" && !hasState && (await otherTopics());
    if (others) warn(others);
    hasState ||= item.type !== "stale";
    // While the reader is behind, changes coalesce in the subscription and take no more memory.
    await drained(signal);
  }
}
