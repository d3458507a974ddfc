import { dirname } from "node:path";
import { z } from "zod";
import { UsageError } from "../../api/errors.ts";
import { nearest } from "../../api/nearest.ts";
import type { Options, OptionsOf } from "../../internal/input/option-rules.ts";
import { NATS_OPTIONS, type NatsOptions, TLS_OPTIONS } from "../../internal/nats/connection/options.ts";
import { readSettingsFile } from "./file.ts";
import { GATEWAY_OPTIONS, type GatewaySettings } from "./gateway-options.ts";
import { absolute } from "./kinds.ts";
import { type BusOptions, CLUSTER_OPTIONS, OPTIONS } from "./options.ts";
import {
  FILE_SETTINGS,
  flagOf,
  JOIN_KEYS,
  keyOf,
  located,
  type Settings,
  SOURCE_KEYS,
  schemaOf,
  TOPIC_KEYS,
  type Values,
  variableOf,
} from "./schema.ts";

type Environment = Readonly<Record<string, string | undefined>>;
type Flags = Readonly<Record<string, unknown>>;
type Path = readonly PropertyKey[];

/**
 * Each part of a login removes these parts from a weaker layer: flags beat variables, and variables beat the file.
 * A token or a user keeps `creds`, since an auth callout can take both. It removes an nkey, which any other server
 * would use in its place.
 */
const REPLACES: Readonly<Record<string, readonly string[]>> = {
  creds: ["nkey"],
  nkey: ["creds"],
  token: ["user", "password", "nkey"],
  user: ["token", "nkey"],
  password: ["token", "nkey"],
};

/** Reads each setting of `table` from its flag, or else its variable, or else the file that `--config` names. */
export function readSettings<Table extends Settings>(table: Table, flags: Flags, env: Environment): Values<Table> {
  const path = settingsPathOf(flags, env);
  const inFile = path === undefined ? {} : readFile(path);
  const variables = pick(table, (key) => (table[key]?.fileOnly ? undefined : variable(env, variableOf(key))));
  const byVariable = check(table, variables, ".", ([key]) => variableOf(String(key)));
  const byFlag = readFlags(table, flags);
  // A token, user or password given by flag means another identity, so the file's `creds` are not used.
  const hasLoginFlag = ["token", "user", "password"].some((key) => key in byFlag);
  const byFile = pick(table, (key) => (key === "creds" && hasLoginFlag ? undefined : inFile[key]));
  return [byFile, byVariable, byFlag].reduce(overlay) as Values<Table>;
}

export function settingsPathOf(flags: Flags, env: Environment): string | undefined {
  const config = flags.config ?? variable(env, variableOf("config"));
  return config === undefined ? undefined : absolute(String(config), ".");
}

function overlay(weaker: Flags, stronger: Flags): Flags {
  const replaced = Object.keys(stronger).flatMap((key) => REPLACES[key] ?? []);
  return { ...Object.fromEntries(Object.entries(weaker).filter(([key]) => !replaced.includes(key))), ...stronger };
}

/** Reads flags that have no variable and no key in the settings file. */
export function readFlags<Table extends Settings>(table: Table, flags: Flags): Values<Table> {
  const given = pick(table, (key) => flags[key]);
  return check(table, given, ".", ([key]) => flagOf(String(key)));
}

/** Lists each `CONTRACTBUS_*` variable that is unknown, but close to the name of a setting. */
export function mistypedVariables(env: Environment): { name: string; meant: string }[] {
  const keys = ["config", ...Object.keys(FILE_SETTINGS)];
  return Object.keys(env).flatMap((name) => {
    const [, rest] = /^CONTRACTBUS_(.+)/.exec(name) ?? [];
    if (rest === undefined || isServiceLink(name, env[name]) || keys.map(variableOf).includes(name)) return [];
    const meant = nearest(rest, keys);
    return meant === undefined ? [] : [{ name, meant: variableOf(meant) }];
  });
}

export function natsOptionsOf(values: Flags): NatsOptions {
  const options = optionsOf(NATS_OPTIONS, values);
  const files = optionsOf(TLS_OPTIONS, values);
  return Object.values(files).some(Boolean) ? { ...options, tls: files } : options;
}

export function busOptionsOf(values: Flags): BusOptions & { nats: NatsOptions } {
  return { ...withoutUnset(optionsOf(OPTIONS, values)), nats: natsOptionsOf(values) };
}

export function gatewayOptionsOf(values: Flags): GatewaySettings & { nats: NatsOptions; sources: BusOptions } {
  const sources = withoutUnset(optionsOf(CLUSTER_OPTIONS, values));
  return { ...optionsOf(GATEWAY_OPTIONS, values), nats: natsOptionsOf(values), sources };
}

/** Renames checked settings to the options that they set. */
function optionsOf<Table extends Options>(table: Table, values: Flags): OptionsOf<Table> {
  const entries = Object.entries(table).map(([name, option]) => [name, values[keyOf(name, option)]]);
  return Object.fromEntries(entries);
}

function readFile(path: string): Flags {
  const known = Object.keys({ ...FILE_SETTINGS, ...SOURCE_KEYS, ...TOPIC_KEYS, ...JOIN_KEYS });
  const file = readSettingsFile(path, { known, ofNames: ["declare", "join"] });
  const { kind, apiVersion, clusters } = Object(file.content);
  if (kind === "Config" && (apiVersion ?? clusters) !== undefined) {
    throw new UsageError(`${path} is a kubeconfig, not a settings file; give it with --kubeconfig`);
  }
  // An editor finds the file's JSON Schema by this key.
  Reflect.deleteProperty(Object(file.content), "$schema");
  return check(FILE_SETTINGS, file.content, dirname(path), (at, unknownKey) => {
    const line = file.lineOf(unknownKey === undefined ? at : [...at, unknownKey]);
    const place = line === undefined ? path : `${path}, line ${line}`;
    return `${place}: ${at.length > 0 ? z.core.toDotPath(at) : "the file"}`;
  });
}

function check<Table extends Settings>(
  table: Table,
  written: unknown,
  directory: string,
  nameOf: (path: Path, unknownKey?: string) => string,
): Values<Table> {
  const result = schemaOf(table).safeParse(written);
  if (result.success) return located(table, result.data, directory);
  const [issue] = result.error.issues;
  const unknownKey = issue?.code === "unrecognized_keys" ? issue.keys[0] : undefined;
  throw new UsageError(`${nameOf(issue?.path ?? [], unknownKey)} ${issue?.message}`);
}

function pick(table: Settings, lookUp: (key: string) => unknown): Flags {
  return withoutUnset(Object.fromEntries(Object.keys(table).map((key) => [key, lookUp(key)])));
}

function withoutUnset(values: Flags): Flags {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value !== undefined));
}

/** An empty variable is unset. A Secret made from a file often ends in a line break, which is no part of its value. */
function variable(env: Environment, name: string): string | undefined {
  return isServiceLink(name, env[name]) ? undefined : env[name]?.replace(/[\r\n]+$/, "") || undefined;
}

/** Kubernetes gives a pod such variables for each Service whose name starts with `contractbus`. */
function isServiceLink(name: string, value = ""): boolean {
  return (
    /_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP|SCTP)/.test(name) || (/_PORT$/.test(name) && value.includes("://"))
  );
}
