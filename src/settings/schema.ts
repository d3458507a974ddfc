// A setting is an option as the command line takes it: as text, from a flag, a variable or a key of the settings file.
import { z } from "zod";
import { isObject } from "../../internal/input/arguments.ts";
import { type Form, mapping, type Option, type Options, oneOf } from "../../internal/input/option-rules.ts";
import { NATS_OPTIONS } from "../../internal/nats/connection/options.ts";
import { JOIN_OPTIONS, TOPIC_OPTIONS } from "../../internal/topics/declared/declaration.ts";
import { address, addressOrOff, addressText, DEFAULT_GATEWAY, DEFAULT_HTTP } from "./addresses.ts";
import { formatDuration } from "./durations.ts";
import { GATEWAY_OPTIONS } from "./gateway-options.ts";
import { type Kind, kindOf } from "./kinds.ts";
import {
  CACHE_OPTIONS,
  CLUSTER_OPTIONS,
  DEFAULTS,
  DISCOVERY_OPTIONS,
  SOURCE_OPTIONS,
  STREAM_OPTIONS,
  WATCH_OPTIONS,
} from "./options.ts";

export interface Setting<Value = unknown> extends Kind {
  readonly schema: z.ZodType<Value>;
  readonly help: string;
  /** What holds when the setting is not given, as a user would write it. */
  readonly byDefault?: string;
  /** A second, short flag, such as `-l`. */
  readonly short?: string;
}

export type Settings = Readonly<Record<string, Setting>>;
export type Values<Table extends Settings> = { -readonly [Key in keyof Table]?: z.infer<Table[Key]["schema"]> };

/** Declares a setting that is no option of the library. */
export function setting<Value>(rule: z.ZodType<Value>, form: Form, help: string, byDefault?: string): Setting<Value> {
  const kind = kindOf(form);
  return { ...kind, schema: kind.read ? z.preprocess(kind.read, rule) : rule, help, byDefault };
}

export function settingOf<Value>(option: Option<Value>, byDefault = option.byDefault): Setting<Value> {
  const { rule, settingRule = rule, form, help } = option;
  const shown = form === "duration" ? formatDuration(Number(byDefault)) : byDefault?.toString();
  return setting(settingRule, form, help, shown);
}

function settingsOf(options: Options): Settings {
  const entries = Object.entries(options).flatMap(([name, option]): [string, Setting][] => {
    const own = settingOf(option, option.byDefault ?? Reflect.get(DEFAULTS, name));
    const parts = settingsOf(option.parts ?? {});
    if (option.form === "named") {
      const read = namedReader(parts);
      return [[keyOf(name, option), { ...own, read, schema: z.preprocess(read, option.rule) }]];
    }
    if (option.form !== "mappings") return [[keyOf(name, option), own], ...Object.entries(parts)];
    const schema = z.array(schemaOf(parts), "must be a list");
    const locate: Kind["locate"] = (list, directory) =>
      (list as object[]).map((item) => located(parts, item, directory));
    return [[keyOf(name, option), { ...own, schema, locate }]];
  });
  return Object.fromEntries(entries);
}

/** Converts the text in each item of a mapping of names. It leaves whatever has another shape to the rule. */
function namedReader(parts: Settings): NonNullable<Kind["read"]> {
  const readers = new Map(Object.entries(parts).map(([key, { read }]) => [key, read]));
  return (written, context) =>
    mapValues(written, (item) => mapValues(item, (value, key) => readers.get(key)?.(value, context) ?? value));
}

function mapValues(given: unknown, convert: (value: unknown, key: string) => unknown): unknown {
  if (!isObject(given)) return given;
  return Object.fromEntries(Object.entries(given).map(([key, value]) => [key, convert(value, key)]));
}

const GATEWAY_SETTINGS = settingsOf(GATEWAY_OPTIONS);
const SERVED_GATEWAY = {
  gateway: setting(
    addressOrOff(DEFAULT_GATEWAY),
    "word HOST:PORT",
    "run a gateway in this process too, at this address",
  ),
};
const LISTEN = {
  listen: setting(
    address(DEFAULT_GATEWAY),
    "word HOST:PORT",
    "where `contractbus gateway` answers; :PORT is every interface",
    addressText(DEFAULT_GATEWAY),
  ),
};

const logLevel = oneOf(["debug", "info", "warn", "error", "silent"]);
const logFormat = oneOf(["auto", "text", "json"]);

const PROCESS_SETTINGS = {
  http: setting(
    addressOrOff(DEFAULT_HTTP),
    "word HOST:PORT",
    "where /healthz, /readyz and /metrics answer; :PORT is every interface, and off is nowhere",
    addressText(DEFAULT_HTTP),
  ),
  logLevel: setting(logLevel, "choice LEVEL", "debug, info, warn, error or silent", "info"),
  logFormat: setting(logFormat, "choice FORMAT", "text, json, or auto for text on a terminal", "auto"),
};

export const NATS_SETTINGS = settingsOf(NATS_OPTIONS);
export const SOURCE_KEYS = settingsOf(SOURCE_OPTIONS);
export const TOPIC_KEYS = settingsOf(TOPIC_OPTIONS);
export const JOIN_KEYS = settingsOf(JOIN_OPTIONS);

/** The settings of `serve`, under their headings in the help and in docs/settings.md. */
export const SETTING_SECTIONS: Readonly<Record<string, Settings>> = {
  Sources: settingsOf(WATCH_OPTIONS),
  NATS: NATS_SETTINGS,
  "Stream and writes": settingsOf(STREAM_OPTIONS),
  "Workers and engines": settingsOf(DISCOVERY_OPTIONS),
  Cache: settingsOf(CACHE_OPTIONS),
  Gateway: { ...SERVED_GATEWAY, ...GATEWAY_SETTINGS },
  Process: PROCESS_SETTINGS,
};

export const SETTINGS: Settings & typeof PROCESS_SETTINGS & typeof SERVED_GATEWAY = Object.assign(
  {},
  ...Object.values(SETTING_SECTIONS),
);

/** The same for the `gateway` command. */
export const GATEWAY_SECTIONS: Readonly<Record<string, Settings>> = {
  Gateway: { ...LISTEN, ...GATEWAY_SETTINGS },
  NATS: NATS_SETTINGS,
  "Sources, for --auth kubernetes": settingsOf(CLUSTER_OPTIONS),
  Process: PROCESS_SETTINGS,
};

export const GATEWAY_COMMAND_SETTINGS: Settings & typeof PROCESS_SETTINGS & typeof LISTEN = Object.assign(
  {},
  ...Object.values(GATEWAY_SECTIONS),
);

/** All commands can share one settings file. */
export const FILE_SETTINGS: Settings = { ...SETTINGS, ...LISTEN };

export function schemaOf<Table extends Settings>(table: Table): z.ZodType<Values<Table>> {
  const shape = Object.fromEntries(Object.entries(table).map(([key, { schema }]) => [key, schema]));
  return mapping(shape) as z.ZodType<Values<Table>>;
}

/** Returns the same values, with their relative paths resolved against `directory`. */
export function located<Checked extends object>(table: Settings, values: Checked, directory: string): Checked {
  const entries = Object.entries(values).map(([key, value]) => [key, table[key]?.locate?.(value, directory) ?? value]);
  return Object.fromEntries(entries);
}

/** A duration is written with its unit, so its key has no `Ms`. */
export function keyOf(name: string, { key }: Option): string {
  return key ?? name.replace(/Ms$/, "");
}

export function flagOf(key: string): string {
  return `--${key.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;
}

export function variableOf(key: string): string {
  return `CONTRACTBUS_${key.replace(/[A-Z]/g, "_$&").toUpperCase()}`;
}
