import { dirname } from "node:path";
import { UsageError } from "../../api/errors.ts";
import { nearest } from "../../api/nearest.ts";
import { pathText } from "../../internal/input/option-rules.ts";
import type { NatsOptions } from "../../internal/nats/connection/options.ts";
import { readSettingsFile } from "./file.ts";
import { absolute } from "./kinds.ts";
import type { BusOptions } from "./options.ts";
import {
  flagOf,
  located,
  type NATS_SETTINGS,
  SETTINGS,
  type Settings,
  SOURCE_KEYS,
  schemaOf,
  type Values,
  variableOf,
} from "./schema.ts";

type Environment = Readonly<Record<string, string | undefined>>;
type Flags = Readonly<Record<string, unknown>>;
type Path = readonly PropertyKey[];

/**
 * What each part of a login replaces in a weaker layer. An auth callout can take a key together with a token or a user.
 * Any other server would prefer an nkey to them, so they replace that too.
 */
const REPLACES: Readonly<Record<string, readonly string[]>> = {
  creds: ["nkey"],
  nkey: ["creds"],
  token: ["user", "password", "nkey"],
  user: ["token", "nkey"],
  password: ["token", "nkey"],
};

/** The settings of `table`: each from its flag, or else its variable, or else the file that `--config` names. */
export function readSettings<Table extends Settings>(table: Table, flags: Flags, env: Environment): Values<Table> {
  const config = flags.config ?? variable(env, variableOf("config"));
  const inFile = config === undefined ? {} : readFile(absolute(String(config), "."));
  const variables = pick(table, (key) => (table[key]?.fileOnly ? undefined : variable(env, variableOf(key))));
  const byVariable = check(table, variables, ".", ([key]) => variableOf(String(key)));
  const byFlag = readFlags(table, flags);
  // A flag that names someone else to log in as sets the file's credentials aside.
  const namesAnother = ["token", "user", "password"].some((key) => key in byFlag);
  const byFile = pick(table, (key) => (key === "creds" && namesAnother ? undefined : inFile[key]));
  return [byFile, byVariable, byFlag].reduce(overlay) as Values<Table>;
}

function overlay(weaker: Flags, stronger: Flags): Flags {
  const replaced = Object.keys(stronger).flatMap((key) => REPLACES[key] ?? []);
  return { ...Object.fromEntries(Object.entries(weaker).filter(([key]) => !replaced.includes(key))), ...stronger };
}

/** For flags that are no settings: they have no variable, and no key in a file. */
export function readFlags<Table extends Settings>(table: Table, flags: Flags): Values<Table> {
  const given = pick(table, (key) => flags[key]);
  return check(table, given, ".", ([key]) => flagOf(String(key)));
}

/** Each `CONTRACTBUS_*` variable that is no setting but is close to one. */
export function mistypedVariables(env: Environment): { name: string; meant: string }[] {
  const keys = ["config", ...Object.keys(SETTINGS)];
  return Object.keys(env).flatMap((name) => {
    const [, rest] = /^CONTRACTBUS_(.+)/.exec(name) ?? [];
    if (rest === undefined || isServiceLink(name, env[name]) || keys.map(variableOf).includes(name)) return [];
    const meant = nearest(rest, keys);
    return meant === undefined ? [] : [{ name, meant: variableOf(meant) }];
  });
}

export function natsOptionsOf(values: Values<typeof NATS_SETTINGS>): NatsOptions {
  const { nats: servers, bus, creds, nkey, token, user, password, tlsFirst, jsDomain, inboxPrefix, groupKey } = values;
  const files = { caFile: values.tlsCa, certFile: values.tlsCert, keyFile: values.tlsKey };
  const tls = Object.values(files).some(Boolean) ? files : values.tls;
  return { servers, bus, creds, nkey, token, user, password, tls, tlsFirst, jsDomain, inboxPrefix, groupKey };
}

export function busOptionsOf(values: Values<typeof SETTINGS>): BusOptions & { nats: NatsOptions } {
  const table: Settings = SETTINGS;
  const options = Object.entries(values).flatMap(([key, value]) =>
    table[key]?.option ? [[table[key].option, value]] : [],
  );
  return { ...Object.fromEntries(options), nats: natsOptionsOf(values) };
}

function readFile(path: string): Flags {
  const file = readSettingsFile(path, Object.keys({ ...SETTINGS, ...SOURCE_KEYS }));
  if (Object(file.content).kind === "Config") {
    throw new UsageError(`${path} is a kubeconfig, not a settings file; give it with --kubeconfig`);
  }
  return check(SETTINGS, file.content, dirname(path), (at, unknownKey) => {
    const line = file.lineOf(unknownKey === undefined ? at : [...at, unknownKey]);
    const place = line === undefined ? path : `${path}, line ${line}`;
    return `${place}: ${at.length > 0 ? pathText(at) : "the file"}`;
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
  return Object.fromEntries(
    Object.keys(table).flatMap((key) => (lookUp(key) === undefined ? [] : [[key, lookUp(key)]])),
  );
}

/** An empty variable is unset. A Secret made from a file often ends in a line break, which is no part of its value. */
function variable(env: Environment, name: string): string | undefined {
  return isServiceLink(name, env[name]) ? undefined : env[name]?.replace(/[\r\n]+$/, "") || undefined;
}

/** Kubernetes gives a pod these for each Service whose name starts with `contractbus`. */
function isServiceLink(name: string, value = ""): boolean {
  return (
    /_SERVICE_(HOST|PORT)(_|$)|_PORT_\d+_(TCP|UDP|SCTP)/.test(name) || (/_PORT$/.test(name) && value.includes("://"))
  );
}
