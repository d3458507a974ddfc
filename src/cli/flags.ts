import { type Command, Option } from "commander";
import { topicSchema } from "../../api/topics.ts";
import { yesOrNo } from "../../internal/input/option-rules.ts";
import type { NatsOptions } from "../../internal/nats/connection/options.ts";
import { natsOptionsOf, readSettings } from "../settings/read.ts";
import { flagOf, NATS_SETTINGS, SETTING_SECTIONS, type Settings, setting } from "../settings/schema.ts";

export const JSON_FLAG = { json: setting(yesOrNo, "toggle", "one JSON object a line, for programs") };

export const TOPIC_FLAG = {
  topic: setting(topicSchema, "choice NAME", "a topic that `contractbus topics` lists", "events"),
};

/** Gives a command a flag for each setting of the table. Their text is checked later, by `readSettings` or `readFlags`. */
export function addFlags(command: Command, table: Settings, heading = "Options"): Command {
  for (const [key, { placeholder, repeats, help, byDefault, fileOnly, short }] of Object.entries(table)) {
    if (fileOnly) continue;
    const flag = flagOf(key);
    const notes = [repeats && "repeats", byDefault && `default: ${byDefault}`].filter(Boolean).join("; ");
    const names = short ? `${short}, ${flag}` : flag;
    const option = new Option(placeholder ? `${names} <${placeholder}>` : names, notes ? `${help} (${notes})` : help);
    if (repeats) option.argParser(gather);
    command.addOption(option.helpGroup(`${heading}:`));
    if (!placeholder) command.addOption(new Option(flag.replace("--", "--no-")).hideHelp());
  }
  return command;
}

/** Collects the values of a flag that repeats. */
export function gather(value: string, earlier: readonly string[] = []): string[] {
  return [...earlier, value];
}

/** Adds the NATS flags, and `--config`, so that the command can share the settings file of `serve`. */
export function addNatsFlags(command: Command): Command {
  return addFlags(addConfigFlag(command), NATS_SETTINGS, "NATS");
}

/** Reads the NATS settings from the flags, the variables and the file. Throws a UsageError if a setting is wrong. */
export function natsOptions(command: Command): NatsOptions {
  return natsOptionsOf(readSettings(NATS_SETTINGS, command.opts(), process.env));
}

export function addServeFlags(command: Command, sections = SETTING_SECTIONS): Command {
  addConfigFlag(command);
  for (const [heading, table] of Object.entries(sections)) addFlags(command, table, heading);
  return command.addHelpText(
    "after",
    "\nEach flag is also a variable (--log-level is CONTRACTBUS_LOG_LEVEL) and a key of the file (logLevel).",
  );
}

function addConfigFlag(command: Command): Command {
  return command.option("--config <FILE>", "a YAML or JSON file of settings");
}
