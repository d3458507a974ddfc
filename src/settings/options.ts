// Declares each option of `createBus` once. Its type, its check, its default, its flag, its variable, its key in a
// file and its line in docs/settings.md all follow from its entry. An editor shows the entry's doc comment.
import type { z } from "zod";
import { BUILT_IN_TOPICS } from "../../api/topics.ts";
import { kubeconfigRule } from "../../internal/input/kubeconfig-option.ts";
import {
  listOf,
  logger,
  mapping,
  type Options,
  type OptionsOf,
  oneOf,
  option,
  rulesOf,
  text,
  yesOrNo,
} from "../../internal/input/option-rules.ts";
import { NATS_RULES, type NatsOptions } from "../../internal/nats/connection/options.ts";
import type { Logger } from "../../internal/runtime/telemetry.ts";
import { CACHE_DEFAULTS } from "../../internal/topics/cache/options.ts";
import { contractFieldsRule } from "../../internal/topics/contracts/contract-fields.ts";
import { declareRule, kindsRule, TOPIC_OPTIONS } from "../../internal/topics/declared/declaration.ts";
import { DISCOVERY_DEFAULTS } from "../../internal/topics/discovery-options.ts";
import { DAY, MINUTE, SECOND } from "./durations.ts";
import {
  alias,
  milliseconds,
  namespaces,
  port,
  quotaBytes,
  quotaRecords,
  selector,
  streamBytes,
  topics,
  whole,
  workspaces,
} from "./rules.ts";

export const SOURCE_OPTIONS = {
  /** A path, or your own `KubeConfig`. By default `$KUBECONFIG`, then `~/.kube/config`, then the pod's credentials. */
  kubeconfig: option(kubeconfigRule, "file", "its kubeconfig", { settingRule: text }),
  /** The current context by default. */
  context: option(text, "word NAME", "its context; the current one by default"),
  /** A cluster's name in place of its context's; on kcp, a prefix for every workspace. */
  alias: option(alias, "word NAME", "a cluster's name; on kcp, a prefix for every workspace"),
  /** The APIExport to follow. The context must point at the export's workspace. */
  kcpExport: option(text, "word NAME", "the APIExport to follow"),
  /** Watch these namespaces only, so that namespaced RBAC is enough. */
  namespaces: option(namespaces, "list LIST", "watch these namespaces only"),
};

/** One cluster, or one kcp APIExport. */
export interface SourceOptions extends OptionsOf<typeof SOURCE_OPTIONS> {}

const sources: z.ZodType<SourceOptions[]> = listOf(mapping(rulesOf(SOURCE_OPTIONS)));

/** Which clusters there are, and how to reach them. */
export const CLUSTER_OPTIONS = {
  /** A path, or your own `KubeConfig`. By default `$KUBECONFIG`, then `~/.kube/config`, then the pod's credentials. */
  kubeconfig: option(
    kubeconfigRule,
    "file",
    "the kubeconfig; else $KUBECONFIG, ~/.kube/config or the pod's credentials",
    { settingRule: text },
  ),
  /** The contexts to serve in place of the current one. Each is `NAME` or `NAME=ALIAS`. */
  contexts: option(listOf(text), "repeated NAME[=ALIAS]", "serve this context in place of the current one", {
    key: "context",
  }),
  /** Serves every context of the kubeconfig. */
  allContexts: option(yesOrNo, "toggle", "serve every context of the kubeconfig"),
  /** The name of the only cluster. Required in a pod. */
  clusterName: option(alias, "word NAME", "the name of the only cluster; required in a pod"),
  /** The APIExport to follow. The context must point at the export's workspace. */
  kcpExport: option(text, "word NAME", "follow this APIExport; the context must point at its workspace"),
  /** Watch these namespaces only, so that namespaced RBAC is enough. */
  namespaces: option(namespaces, "list LIST", "watch these namespaces only, so that namespaced RBAC is enough"),
  /** Further sources. If no other source option is set, these are the only sources. */
  sources: option(sources, "mappings", "further sources, or the only ones if no other is named", {
    parts: SOURCE_OPTIONS,
  }),
};

export const WATCH_OPTIONS = {
  ...CLUSTER_OPTIONS,
  /** Globs, or a predicate, that limit which workspaces are held and published. */
  workspaces: option(workspaces, "list GLOB", "hold and publish only the workspaces that match"),
  /** A workspace with more records than this, in all topics together, is stale until it has fewer. Off by default. */
  workspaceMaxRecords: option(quotaRecords, "count N", "a workspace with more records is stale until it has fewer"),
  /** The same, for the bytes of those records. A contract counts once for each of its events. Off by default. */
  workspaceMaxBytes: option(quotaBytes, "size", "a workspace whose records take more is stale until they take less"),
  /** Kinds to serve, each as a topic that is named by its plural. Write `apps/v1/Deployment`, or what kubectl takes. */
  kinds: option(kindsRule, "list KIND", "serve this kind as a topic: deployments, or apps/v1/Deployment", {
    key: "kind",
  }),
  /** Topics by name. Each is a kind, perhaps filtered, cut to some fields and joined to other kinds. */
  declare: option(declareRule, "named", "topics by name: each a kind, with filters, fields and joins", {
    parts: TOPIC_OPTIONS,
  }),
  /** The built-in topics to serve. By default `events` and `contracts`, or none if `kinds` or `declare` gives a topic. */
  topics: option(
    topics,
    "list LIST",
    `which of ${BUILT_IN_TOPICS.join(", ")} to serve; none by default once a topic is declared`,
    {
      byDefault: ["events", "contracts"],
    },
  ),
  /** Paths to add to the contracts' allow-list. `requester` adds what a requester reads, and `all` lifts the list. */
  contractFields: option(
    contractFieldsRule,
    "list LIST",
    "paths to add to the contracts' allow-list; requester adds what a requester reads, and all lifts the list",
    { needs: "contracts" },
  ),
  /** How long one watch request lasts, and so about how long a silent connection goes unnoticed; 60 s by default. */
  watchTimeoutMs: option(milliseconds(SECOND, DAY), "duration", "about how long a silent connection goes unnoticed", {
    byDefault: 60 * SECOND,
  }),
  /** How often everything is listed again, to count and mend drift; 30 min by default. */
  relistIntervalMs: option(
    milliseconds(100, 7 * DAY),
    "duration",
    "how often everything is listed again, to mend drift",
    { byDefault: 30 * MINUTE },
  ),
};

export const STREAM_OPTIONS = {
  /** Lets subscribers write events over NATS. Embedded writes need no setting. */
  allowWrites: option(yesOrNo, "toggle", "let subscribers write events over NATS", { needs: "nats" }),
  /** How long a silent leader keeps a source; 10 s by default. One that has left NATS keeps it for about a third of that. */
  leaseTtlMs: option(milliseconds(500, DAY), "duration", "how long a silent leader keeps a source", {
    byDefault: 10 * SECOND,
    needs: "nats",
  }),
  /** How long a deletion waits for a group that is away; 24 h by default. */
  goneTtlMs: option(milliseconds(100, 365 * DAY), "duration", "how long a deletion waits for a group that is away", {
    byDefault: DAY,
    needs: "nats",
  }),
  /** Copies of the stream and the lease bucket, if the bus creates them; 1 by default. */
  streamReplicas: option(whole(1, 5), "count N", "copies of the stream, if the bus creates it", {
    byDefault: 1,
    needs: "nats",
  }),
  /** The most that the stream may hold, in bytes: at least 1 MiB. Some accounts require a limit. */
  streamMaxBytes: option(streamBytes, "size", "the most that the stream may hold; some accounts require a limit", {
    needs: "nats",
  }),
  /** Where a stream that the bus creates is kept; `file` by default. */
  streamStorage: option(
    oneOf(["file", "memory"]),
    "choice file|memory",
    "where a stream that the bus creates is kept",
    { byDefault: "file", needs: "nats" },
  ),
};

/** The defaults that are missing here are in `DISCOVERY_DEFAULTS`, beside the code that uses them. */
export const DISCOVERY_OPTIONS = {
  /** Dynamo's discovery mode; `pod` by default. */
  workersMode: option(oneOf(["pod", "container"]), "choice pod|container", "Dynamo's discovery mode", {
    byDefault: "pod",
    needs: "workers",
  }),
  /** The label selector of Dynamo's EndpointSlices or Pods. */
  workersSelector: option(selector, "word SELECTOR", "the labels of Dynamo's EndpointSlices or Pods", {
    needs: "workers",
  }),
  /** How often the Mooncake master is polled; 10 s by default. */
  enginesIntervalMs: option(milliseconds(10, DAY), "duration", "how often the Mooncake master is polled", {
    needs: "engines",
  }),
  /** The label selector of vLLM's pods. */
  vllmSelector: option(selector, "word SELECTOR", "the labels of vLLM's pods", { needs: "engines" }),
  /** The name of the container port on which vLLM publishes over ZMQ. */
  vllmZmqPortName: option(text, "word NAME", "the name of vLLM's ZMQ port", { needs: "engines" }),
  /** The label selector of the Mooncake master's pod. */
  mooncakeSelector: option(selector, "word SELECTOR", "the labels of the Mooncake master's pod", { needs: "engines" }),
  /** The name of the Mooncake master's container port for HTTP. */
  mooncakeHttpPortName: option(text, "word NAME", "the name of the master's HTTP port", { needs: "engines" }),
  /** The name of the Mooncake master's container port for RPC. */
  mooncakeRpcPortName: option(text, "word NAME", "the name of the master's RPC port", { needs: "engines" }),
  /** The Mooncake master's HTTP port, if no container port has the name. */
  mooncakeHttpPort: option(port, "count PORT", "the master's HTTP port, if none has that name", { needs: "engines" }),
  /** The Mooncake master's RPC port, if no container port has the name. */
  mooncakeRpcPort: option(port, "count PORT", "the master's RPC port, if none has that name", { needs: "engines" }),
};

export const CACHE_OPTIONS = {
  /** Turns the snapshot poller on. Each is `URL`, where there is one source, or `SOURCE=URL`. */
  cacheSnapshotUrls: option(listOf(text), "repeated [SOURCE=]URL", "poll this snapshot, and write cache status", {
    key: "cacheSnapshotUrl",
  }),
  /** How often the snapshot is polled; 30 s by default. */
  cacheIntervalMs: option(milliseconds(10, DAY), "duration", "how often the snapshot is polled", { needs: "snapshot" }),
  /** The path of the bearer token, read for each scrape. */
  cacheTokenFile: option(text, "file", "the snapshot's bearer token, if not at inference-cache's usual path", {
    needs: "snapshot",
  }),
};

/** The options that the command line takes too. */
export const OPTIONS = { ...WATCH_OPTIONS, ...STREAM_OPTIONS, ...DISCOVERY_OPTIONS, ...CACHE_OPTIONS };

const LIBRARY_OPTIONS = {
  /** Publish to NATS too. */
  nats: { rule: mapping(NATS_RULES) as z.ZodType<NatsOptions> },
  /** A pino logger. Without one, nothing is logged. */
  logger: { rule: logger as z.ZodType<Logger> },
};

export interface BusOptions extends OptionsOf<typeof OPTIONS & typeof LIBRARY_OPTIONS> {}

export const OPTION_RULES = rulesOf({ ...OPTIONS, ...LIBRARY_OPTIONS });

type DefaultsOf<Table extends Options> = {
  readonly [Name in keyof Table as Table[Name]["byDefault"] extends undefined ? never : Name]: Table[Name]["byDefault"];
};

function defaultsOf<Table extends Options>(table: Table): DefaultsOf<Table> {
  const entries = Object.entries(table).map(([name, { byDefault }]) => [name, byDefault]);
  return Object.fromEntries(entries.filter(([, byDefault]) => byDefault !== undefined));
}

/** What holds where an option is not set. */
export const DEFAULTS = { ...defaultsOf(OPTIONS), ...DISCOVERY_DEFAULTS, ...CACHE_DEFAULTS } satisfies BusOptions;
