import { UsageError } from "../../api/errors.ts";
import { type Claim, claimsOverlap, Glob, namespaceWorkspace, remembering } from "../../api/workspaces.ts";
import { Credentials } from "../../internal/kube/auth/credentials.ts";
import { findKubeconfig, podTarget } from "../../internal/kube/auth/default-access.ts";
import type { Kubeconfig } from "../../internal/kube/auth/kubeconfig.ts";
import { ClusterSource } from "../../internal/kube/cluster/cluster-source.ts";
import { ApiClient } from "../../internal/kube/http/api-client.ts";
import { Transport } from "../../internal/kube/http/transport.ts";
import { KcpSource } from "../../internal/kube/kcp/kcp-source.ts";
import type { KubeSource, SourceParts } from "../../internal/kube/kube-source.ts";
import { isNamespaceName } from "../../internal/kube/paths.ts";
import { Reflectors } from "../../internal/kube/watch/reflectors.ts";
import type { Telemetry } from "../../internal/runtime/telemetry.ts";
import { type BusOptions, DEFAULTS, type SourceOptions } from "../settings/options.ts";

const MAX_NAME_LENGTH = 253;
const MAX_REMEMBERED_WORKSPACES = 50_000;

export const UNREACHED_WARNING =
  "--workspaces matches nothing of this source; a namespace is matched as SOURCE/NAMESPACE";

/** A source's options, with its kubeconfig read. A pod may have no kubeconfig. */
type Plan = Omit<SourceOptions, "kubeconfig"> & { readonly kubeconfig: Kubeconfig | undefined };

/** A source, with a client through which `doctor` can query the same server. Closing the source closes the client. */
export interface OpenedSource extends Pick<SourceOptions, "kcpExport" | "namespaces"> {
  readonly source: KubeSource;
  readonly client: ApiClient;
}

/** A source's API server, and the workspaces that it owns. */
export interface SourceServer extends Pick<KubeSource, "name" | "claim"> {
  readonly client: ApiClient;
  readonly telemetry: Telemetry;
}

/** Makes each source that the options name, without a request to any. Throws a UsageError if they cannot work. */
export function openSources(options: BusOptions, telemetry: Telemetry): KubeSource[] {
  return openSourcesWithClients(options, telemetry).map(({ source }) => source);
}

export function openSourcesWithClients(options: BusOptions, telemetry: Telemetry): OpenedSource[] {
  const { watchTimeoutMs = DEFAULTS.watchTimeoutMs, relistIntervalMs = DEFAULTS.relistIntervalMs } = options;
  const inScope = scopeOf(options.workspaces, telemetry);
  const opened: OpenedSource[] = [];
  try {
    for (const plan of plansOf(options)) {
      const { name, client, telemetry: labelled } = serverOf(plan, telemetry);
      const reflectors = new Reflectors({ watchTimeoutMs, relistIntervalMs }, labelled);
      const source = openSource(plan, { name, client, reflectors, inScope, telemetry: labelled });
      opened.push({ source, client: client.patient(), kcpExport: plan.kcpExport, namespaces: plan.namespaces });
    }
    refuseClashes(opened.map(({ source }) => source));
    for (const source of unreachedSources(opened, options)) telemetry.log.warn({ source }, UNREACHED_WARNING);
    return opened;
  } catch (error) {
    for (const { source } of opened) source.close();
    throw error;
  }
}

/** Like `openSources`, for a caller that sends its own requests and watches nothing. The caller closes each client. */
export function openServers(options: BusOptions, telemetry: Telemetry): SourceServer[] {
  const servers = plansOf(options).map((plan) => serverOf(plan, telemetry));
  refuseClashes(servers);
  return servers;
}

function serverOf(plan: Plan, telemetry: Telemetry): SourceServer {
  const { name, credentials } = resolve(plan, telemetry);
  const labelled = telemetry.with({ source: name });
  for (const warning of credentials.target.warnings) labelled.log.warn({}, warning);
  const claim: Claim = plan.kcpExport === undefined ? { kind: "kubernetes", name } : { kind: "kcp", alias: plan.alias };
  return { name, claim, client: new ApiClient(new Transport(credentials)), telemetry: labelled };
}

function openSource({ kcpExport, alias, namespaces }: Plan, parts: SourceParts): KubeSource {
  if (kcpExport === undefined) return new ClusterSource(parts, namespaces?.length ? namespaces : undefined);
  return new KcpSource(parts, { exportName: kcpExport, alias });
}

function plansOf(options: BusOptions): Plan[] {
  const { kubeconfig, contexts = [], allContexts, clusterName, kcpExport, namespaces = [], sources = [] } = options;
  // Sources that name the same kubeconfig share it, since it may be a pipe that can be read only once.
  const found = new Map<SourceOptions["kubeconfig"], Kubeconfig | undefined>();
  const find = (given: SourceOptions["kubeconfig"]) =>
    found.get(given) ?? found.set(given, findKubeconfig(given)).get(given);
  const further = sources.map((source) => ({ ...source, kubeconfig: find(source.kubeconfig) }));
  const hasOwn = kubeconfig || contexts.length || allContexts || clusterName || kcpExport || namespaces.length;
  if (!hasOwn && further.length > 0) return further;

  const shared = { kubeconfig: find(kubeconfig), kcpExport, namespaces };
  const chosen = contexts.map(parseContext);
  if (allContexts) {
    if (!shared.kubeconfig) throw new UsageError("--all-contexts needs a kubeconfig. Give one with --kubeconfig.");
    const others = shared.kubeconfig.contextNames().filter((name) => !chosen.some(({ context }) => context === name));
    chosen.push(...others.map((context) => ({ context })));
  }
  if (clusterName !== undefined && (chosen.length > 1 || chosen[0]?.alias !== undefined || kcpExport !== undefined)) {
    throw new UsageError("--cluster-name names a single Kubernetes cluster. Use --context NAME=ALIAS instead.");
  }
  const own = (chosen.length > 0 ? chosen : [{}]).map((choice) => ({ ...shared, alias: clusterName, ...choice }));
  return [...own, ...further];
}

function parseContext(text: string): Pick<SourceOptions, "context" | "alias"> {
  const equals = text.lastIndexOf("=");
  return equals < 0 ? { context: text } : { context: text.slice(0, equals), alias: text.slice(equals + 1) };
}

function resolve(plan: Plan, { log }: Telemetry): { name: string; credentials: Credentials } {
  let { kubeconfig } = plan;
  const context = plan.context ?? kubeconfig?.currentContext();
  const name = plan.alias ?? plan.kcpExport ?? context;
  if (!kubeconfig && context !== undefined) throw new UsageError("--context needs a kubeconfig. Give --kubeconfig.");
  if (name === undefined) throw new UsageError("In a pod the cluster has no name. Give it one with --cluster-name.");
  if (name.length > MAX_NAME_LENGTH || !/^[^*\p{C}]+$/u.test(name) || name !== name.trim()) {
    throw new UsageError(
      `${JSON.stringify(name.slice(0, 80))} cannot name a source: it must have 1 to ${MAX_NAME_LENGTH} characters, ` +
        "with no *, control character or outer space. Choose another with --context NAME=ALIAS.",
    );
  }
  checkNamespaces(plan);
  const reread = () => {
    kubeconfig = kubeconfig?.reread();
    return kubeconfig && context !== undefined ? kubeconfig.target(context) : podTarget();
  };
  try {
    return { name, credentials: new Credentials(reread, (warning) => log.warn({ source: name }, warning)) };
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`Source ${JSON.stringify(name)}: ${error.message}`) : error;
  }
}

function checkNamespaces({ namespaces = [], kcpExport }: Plan): void {
  if (kcpExport !== undefined && namespaces.length > 0) {
    throw new UsageError("A kcp export is watched across all namespaces. Limit it with --workspaces instead.");
  }
  const wrong = namespaces.find((namespace) => !isNamespaceName(namespace));
  if (wrong === undefined) return;
  throw new UsageError(
    `${JSON.stringify(wrong.slice(0, 80))} cannot be a namespace. Use up to 63 lower-case letters, digits and hyphens.`,
  );
}

function refuseClashes(sources: readonly Pick<KubeSource, "name" | "claim">[]): void {
  for (const [index, a] of sources.entries()) {
    const b = sources.slice(index + 1).find(({ name, claim }) => name === a.name || claimsOverlap(a.claim, claim));
    if (!b) continue;
    const clash =
      a.name === b.name
        ? `Two sources are named ${JSON.stringify(a.name)}`
        : `The sources ${JSON.stringify(a.name)} and ${JSON.stringify(b.name)} could claim the same workspace`;
    throw new UsageError(`${clash}. Give one an alias, with --context NAME=ALIAS or \`alias\`.`);
  }
}

/** The returned function is called for every object, so it remembers its answers. */
function scopeOf(workspaces: BusOptions["workspaces"], { log }: Telemetry): (workspace: string) => boolean {
  if (typeof workspaces !== "function") {
    const globs = workspaces?.map((pattern) => new Glob(pattern)) ?? [];
    if (globs.length === 0) return () => true;
    return remembering(MAX_REMEMBERED_WORKSPACES, (workspace) => globs.some((glob) => glob.matches(workspace)));
  }
  return remembering(MAX_REMEMBERED_WORKSPACES, (workspace) => {
    try {
      return Boolean(workspaces(workspace));
    } catch (err) {
      log.error({ workspace, err }, "the workspaces predicate threw, so this workspace is not served");
      return false;
    }
  });
}

/** Returns the names of the sources in which `--workspaces` matches no workspace. */
export function unreachedSources(opened: readonly OpenedSource[], { workspaces }: BusOptions): string[] {
  if (typeof workspaces === "function" || !workspaces?.length) return [];
  const globs = workspaces.map((pattern) => new Glob(pattern));
  const reaches = (glob: Glob, { source, namespaces = [] }: OpenedSource): boolean =>
    namespaces.length > 0
      ? namespaces.some((namespace) => glob.matches(namespaceWorkspace(source.name, namespace)))
      : glob.reaches(source.claim);
  return opened.filter((each) => !globs.some((glob) => reaches(glob, each))).map(({ source }) => source.name);
}
