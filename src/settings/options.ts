import type { TopicName } from "../../api/topics.ts";
import type { KubeconfigOption } from "../../internal/input/kubeconfig-option.ts";
import type { NatsOptions } from "../../internal/nats/connection/options.ts";
import type { Logger } from "../../internal/runtime/telemetry.ts";
import type { ContractFields } from "../../internal/topics/contracts/contract-fields.ts";

/** One cluster, or one kcp APIExport. */
export interface SourceOptions {
  /** The path of a kubeconfig. By default `$KUBECONFIG`, then `~/.kube/config`, then the pod's own credentials. */
  kubeconfig?: KubeconfigOption | undefined;
  /** The current context by default. */
  context?: string | undefined;
  /** A cluster's name in place of its context's; on kcp, a prefix for every workspace. */
  alias?: string | undefined;
  /** The APIExport to follow. The context must point at the export's workspace. */
  kcpExport?: string | undefined;
  /** Watch these namespaces only, so that namespaced RBAC is enough. */
  namespaces?: readonly string[] | undefined;
}

export interface BusOptions extends Pick<SourceOptions, "kubeconfig" | "kcpExport" | "namespaces"> {
  /** Each is `NAME` or `NAME=ALIAS`. */
  contexts?: readonly string[] | undefined;
  allContexts?: boolean | undefined;
  /** The name of the only cluster. Required in a pod. */
  clusterName?: string | undefined;
  /** Further sources. If no other source option is set, the only ones. */
  sources?: readonly SourceOptions[] | undefined;
  /** Globs, or a predicate, that limit which workspaces are held and published. */
  workspaces?: readonly string[] | ((workspace: string) => boolean) | undefined;
  /** `events` and `contracts` by default. */
  topics?: readonly TopicName[] | undefined;
  contractFields?: ContractFields | undefined;
  /** How long one watch request lasts, and so about how long a silent connection goes unnoticed; 60 s by default. */
  watchTimeoutMs?: number | undefined;
  /** How often everything is listed again, to count and mend drift; 30 min by default. */
  relistIntervalMs?: number | undefined;

  /** Publish to NATS too. */
  nats?: NatsOptions | undefined;
  /** Lets subscribers write events over NATS. Embedded writes need no setting. */
  allowWrites?: boolean | undefined;
  /** How long a crashed leader keeps a source; 10 s by default. */
  leaseTtlMs?: number | undefined;
  /** How long a deletion waits for a group that is away; 24 h by default. */
  goneTtlMs?: number | undefined;
  /** Copies of the stream and the lease bucket, if the bus creates them; 1 by default. */
  streamReplicas?: number | undefined;
  /** The most that the stream may hold, in bytes: at least 1 MiB. Some accounts require a limit. */
  streamMaxBytes?: number | undefined;
  /** `file` by default. */
  streamStorage?: "file" | "memory" | undefined;

  /** `pod` by default. */
  workersMode?: "pod" | "container" | undefined;
  /** The label selector of Dynamo's EndpointSlices or Pods. */
  workersSelector?: string | undefined;

  /** How often the Mooncake master is polled; 10 s by default. */
  enginesIntervalMs?: number | undefined;
  /** Label selectors and container port names. */
  vllmSelector?: string | undefined;
  vllmZmqPortName?: string | undefined;
  mooncakeSelector?: string | undefined;
  mooncakeHttpPortName?: string | undefined;
  mooncakeRpcPortName?: string | undefined;
  /** The master's ports where no container port has the name. */
  mooncakeHttpPort?: number | undefined;
  mooncakeRpcPort?: number | undefined;

  /** Turns the snapshot poller on. Each is `URL`, where there is one source, or `SOURCE=URL`. */
  cacheSnapshotUrls?: readonly string[] | undefined;
  /** 30 s by default. */
  cacheIntervalMs?: number | undefined;
  /** The path of the bearer token, read for each scrape. */
  cacheTokenFile?: string | undefined;

  /** A pino logger. Without one, nothing is logged. */
  logger?: Logger | undefined;
}
