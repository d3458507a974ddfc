// Every setting, once. Its flag, its variable, its key in a file and its line in docs/settings.md all follow from here.
import { z } from "zod";
import { DEFAULT_BUS } from "../../api/subjects.ts";
import { TOPIC_NAMES } from "../../api/topics.ts";
import { mapping, oneOf, text, yesOrNo } from "../../internal/input/option-rules.ts";
import { NATS_RULES, TLS_RULES } from "../../internal/nats/connection/options.ts";
import { DEFAULTS } from "./defaults.ts";
import { formatDuration } from "./durations.ts";
import {
  absolute,
  choice,
  count,
  duration,
  file,
  type Kind,
  list,
  repeated,
  secret,
  size,
  toggle,
  word,
} from "./kinds.ts";
import type { BusOptions, SourceOptions } from "./options.ts";
import { OPTION_RULES, SOURCE_RULES } from "./rules.ts";

export interface Setting<Value = unknown> extends Kind {
  readonly schema: z.ZodType<Value>;
  readonly help: string;
  /** What holds when it is not set, as it would be written. */
  readonly byDefault?: string;
  /** The option of `createBus` that it sets. */
  readonly option?: keyof BusOptions;
  /** It has no flag and no variable. */
  readonly fileOnly?: boolean;
}

export function setting<Value>(kind: Kind, rule: z.ZodType<Value>, help: string, byDefault?: string): Setting<Value> {
  return { ...kind, schema: kind.read ? z.preprocess(kind.read, rule) : rule, help, byDefault };
}

function option(name: keyof BusOptions, kind: Kind, help: string): Setting {
  const value = (DEFAULTS as BusOptions)[name];
  const byDefault = kind === duration ? formatDuration(Number(value)) : value?.toString();
  return { ...setting<unknown>(kind, OPTION_RULES[name], help, byDefault), option: name };
}

const seedOrFile: Kind = {
  ...word("SEED|FILE"),
  locate: (value, directory) => (/^S[A-Z2-7]{40,}$/.test(String(value)) ? value : absolute(String(value), directory)),
};

export const NATS_SETTINGS = {
  nats: setting(
    list("URL"),
    NATS_RULES.servers,
    "the NATS server, or several of one cluster: nats://, tls://, ws:// or wss://",
    "nats://127.0.0.1:4222",
  ),
  bus: setting(word("NAME"), NATS_RULES.bus, "the prefix of every subject, and the stream's name", DEFAULT_BUS),
  creds: setting(file, NATS_RULES.creds, "log in with a credentials file, or a bearer JWT's file"),
  nkey: setting(seedOrFile, NATS_RULES.nkey, "log in with an nkey seed, or a file that holds one"),
  token: setting(secret("TOKEN"), NATS_RULES.token, "log in with a token; prefer the variable to the flag"),
  user: setting(word("NAME"), NATS_RULES.user, "log in as this user"),
  password: setting(secret("PASSWORD"), NATS_RULES.password, "the user's password; prefer the variable to the flag"),
  tls: setting(toggle, yesOrNo, "require TLS, as each of the next four does too"),
  tlsCa: setting(file, TLS_RULES.caFile, "the certificates to trust, in PEM"),
  tlsCert: setting(file, TLS_RULES.certFile, "the client's certificate, in PEM"),
  tlsKey: setting(file, TLS_RULES.keyFile, "the client's key, in PEM"),
  tlsFirst: setting(toggle, NATS_RULES.tlsFirst, "start with the TLS handshake, for a server with handshake_first"),
  jsDomain: setting(
    word("NAME"),
    NATS_RULES.jsDomain,
    "the JetStream domain that holds the stream, as behind a leaf node",
  ),
  inboxPrefix: setting(word("PREFIX"), NATS_RULES.inboxPrefix, "where replies arrive", "_INBOX"),
  groupKey: setting(secret("KEY"), NATS_RULES.groupKey, "a tenant's secret, from which its groups' names are made"),
};

export const SOURCE_KEYS = {
  kubeconfig: setting(file, SOURCE_RULES.kubeconfig, "its kubeconfig"),
  context: setting(word("NAME"), SOURCE_RULES.context, "its context; the current one by default"),
  alias: setting(word("NAME"), SOURCE_RULES.alias, "a cluster's name; on kcp, a prefix for every workspace"),
  kcpExport: setting(word("NAME"), SOURCE_RULES.kcpExport, "the APIExport to follow"),
  namespaces: setting(list("LIST"), SOURCE_RULES.namespaces, "watch these namespaces only"),
};

const sources: Setting<SourceOptions[]> = {
  schema: z.array(schemaOf(SOURCE_KEYS), "must be a list"),
  help: "further sources, or the only ones if no other is named",
  option: "sources",
  fileOnly: true,
  locate: (value, directory) => (value as SourceOptions[]).map((source) => located(SOURCE_KEYS, source, directory)),
};

export interface HttpAddress {
  /** Undefined for every interface. */
  readonly host: string | undefined;
  readonly port: number;
}

export const DEFAULT_HTTP: HttpAddress = { host: "127.0.0.1", port: 9464 };

const httpAddress = text.transform((address, context): HttpAddress | "off" => {
  if (address === "off") return address;
  const [, ipv6, host = DEFAULT_HTTP.host, port] = /^(?:(?:\[([\w:.%]+)\]|([\w.-]*)):)?(\d{1,5})$/.exec(address) ?? [];
  if (port !== undefined && Number(port) <= 65_535) return { host: ipv6 ?? (host || undefined), port: Number(port) };
  context.addIssue("must be HOST:PORT, such as 127.0.0.1:9464, or :9464 for every interface, or off");
  return z.NEVER;
});

const SOURCE_SETTINGS = {
  kubeconfig: option("kubeconfig", file, "the kubeconfig; else $KUBECONFIG, ~/.kube/config or the pod's credentials"),
  context: option("contexts", repeated("NAME[=ALIAS]"), "serve this context in place of the current one"),
  allContexts: option("allContexts", toggle, "serve every context of the kubeconfig"),
  clusterName: option("clusterName", word("NAME"), "the name of the only cluster; required in a pod"),
  kcpExport: option("kcpExport", word("NAME"), "follow this APIExport; the context must point at its workspace"),
  namespaces: option("namespaces", list("LIST"), "watch these namespaces only, so that namespaced RBAC is enough"),
  sources,
  workspaces: option("workspaces", list("GLOB"), "hold and publish only the workspaces that match"),
  topics: option("topics", list("LIST"), `which of ${TOPIC_NAMES.join(", ")} to serve`),
  contractFields: option(
    "contractFields",
    list("LIST"),
    "paths to add to the contracts' allow-list; requester adds what a requester reads, and all lifts the list",
  ),
  watchTimeout: option("watchTimeoutMs", duration, "about how long a silent connection goes unnoticed"),
  relistInterval: option("relistIntervalMs", duration, "how often everything is listed again, to mend drift"),
};

const STREAM_SETTINGS = {
  allowWrites: option("allowWrites", toggle, "let subscribers write events over NATS"),
  leaseTtl: option("leaseTtlMs", duration, "how long a crashed leader keeps a source"),
  goneTtl: option("goneTtlMs", duration, "how long a deletion waits for a group that is away"),
  streamReplicas: option("streamReplicas", count("N"), "copies of the stream, if the bus creates it"),
  streamMaxBytes: option("streamMaxBytes", size, "the most that the stream may hold; some accounts require a limit"),
  streamStorage: option("streamStorage", choice("file|memory"), "where a stream that the bus creates is kept"),
};

const DISCOVERY_SETTINGS = {
  workersMode: option("workersMode", choice("pod|container"), "Dynamo's discovery mode"),
  workersSelector: option("workersSelector", word("SELECTOR"), "the labels of Dynamo's EndpointSlices or Pods"),
  enginesInterval: option("enginesIntervalMs", duration, "how often the Mooncake master is polled"),
  vllmSelector: option("vllmSelector", word("SELECTOR"), "the labels of vLLM's pods"),
  vllmZmqPortName: option("vllmZmqPortName", word("NAME"), "the name of vLLM's ZMQ port"),
  mooncakeSelector: option("mooncakeSelector", word("SELECTOR"), "the labels of the Mooncake master's pod"),
  mooncakeHttpPortName: option("mooncakeHttpPortName", word("NAME"), "the name of the master's HTTP port"),
  mooncakeRpcPortName: option("mooncakeRpcPortName", word("NAME"), "the name of the master's RPC port"),
  mooncakeHttpPort: option("mooncakeHttpPort", count("PORT"), "the master's HTTP port, if none has that name"),
  mooncakeRpcPort: option("mooncakeRpcPort", count("PORT"), "the master's RPC port, if none has that name"),
};

const CACHE_SETTINGS = {
  cacheSnapshotUrl: option("cacheSnapshotUrls", repeated("[SOURCE=]URL"), "poll this snapshot, and write cache status"),
  cacheInterval: option("cacheIntervalMs", duration, "how often the snapshot is polled"),
  cacheTokenFile: option("cacheTokenFile", file, "the snapshot's bearer token, if not at inference-cache's usual path"),
};

const PROCESS_SETTINGS = {
  http: setting(
    word("HOST:PORT"),
    httpAddress,
    "where /healthz, /readyz and /metrics answer; :PORT is every interface, and off is nowhere",
    `${DEFAULT_HTTP.host}:${DEFAULT_HTTP.port}`,
  ),
  logLevel: setting(
    choice("LEVEL"),
    oneOf(["debug", "info", "warn", "error", "silent"]),
    "debug, info, warn, error or silent",
    "info",
  ),
  logFormat: setting(
    choice("FORMAT"),
    oneOf(["auto", "text", "json"]),
    "text, json, or auto for text on a terminal",
    "auto",
  ),
};

export type Settings = Readonly<Record<string, Setting>>;
export type Values<Table extends Settings> = { -readonly [Key in keyof Table]?: z.infer<Table[Key]["schema"]> };

export const SETTING_GROUPS: Readonly<Record<string, Settings>> = {
  Sources: SOURCE_SETTINGS,
  NATS: NATS_SETTINGS,
  "Stream and writes": STREAM_SETTINGS,
  "Workers and engines": DISCOVERY_SETTINGS,
  Cache: CACHE_SETTINGS,
  Process: PROCESS_SETTINGS,
};

export const SETTINGS = {
  ...SOURCE_SETTINGS,
  ...NATS_SETTINGS,
  ...STREAM_SETTINGS,
  ...DISCOVERY_SETTINGS,
  ...CACHE_SETTINGS,
  ...PROCESS_SETTINGS,
};

export function schemaOf<Table extends Settings>(table: Table): z.ZodType<Values<Table>> {
  const shape = Object.fromEntries(Object.entries(table).map(([key, { schema }]) => [key, schema]));
  return mapping(shape) as z.ZodType<Values<Table>>;
}

/** The same values, with their relative paths taken from `directory`. */
export function located<Checked extends object>(table: Settings, values: Checked, directory: string): Checked {
  const entries = Object.entries(values).map(([key, value]) => [key, table[key]?.locate?.(value, directory) ?? value]);
  return Object.fromEntries(entries);
}

export function flagOf(key: string): string {
  return `--${key.replace(/[A-Z]/g, (capital) => `-${capital.toLowerCase()}`)}`;
}

export function variableOf(key: string): string {
  return `CONTRACTBUS_${key.replace(/[A-Z]/g, "_$&").toUpperCase()}`;
}
