import { ClosedError, UsageError } from "../../api/errors.ts";
import { childController, deferred, settledWithin, Wakeup } from "../../internal/async/index.ts";
import { optionsChecker } from "../../internal/input/option-rules.ts";
import type { KubeSource } from "../../internal/kube/kube-source.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import { checkNatsOptions, openConnection } from "../../internal/nats/connection/open.ts";
import type { NatsOptions } from "../../internal/nats/connection/options.ts";
import type { Campaign } from "../../internal/nats/election/campaign.ts";
import { joinGroup } from "../../internal/nats/groups/join.ts";
import type { Term } from "../../internal/nats/publish/term.ts";
import { localFeed } from "../../internal/runtime/local-feed.ts";
import { ServedSource } from "../../internal/runtime/served-source.ts";
import { FailureLog, type Metric, Telemetry } from "../../internal/runtime/telemetry.ts";
import { localTopics } from "../../internal/runtime/topic-info.ts";
import { checkSnapshotUrls } from "../../internal/topics/cache/options.ts";
import { pollCacheSnapshot } from "../../internal/topics/cache/poller/poller.ts";
import { declaredTopics } from "../../internal/topics/declared/declaration.ts";
import { type BusClient, busClient, type Workspace, type Workspaces } from "../client/workspaces.ts";
import { type BusOptions, DEFAULTS, OPTION_RULES } from "../settings/options.ts";
import { answerAdminRequests } from "./admin-requests.ts";
import { startCampaigns } from "./campaigns.ts";
import { DeclaredTopics } from "./declared-topics.ts";
import { meterEventLoopDelay } from "./event-loop-delay.ts";
import { joinNats } from "./join-nats.ts";
import type { LeaderContext } from "./leader-context.ts";
import { PrometheusMeter } from "./metrics.ts";
import { isReady, type Readiness } from "./readiness.ts";
import { meterReadiness } from "./readiness-metrics.ts";
import { campaignReadiness, localReadiness } from "./source-readiness.ts";
import { openSources } from "./sources.ts";
import { projectionsOf } from "./topics.ts";
import { localCommands, serveCommands } from "./writes.ts";

/** A few causes of not being ready end without any event, as when NATS stops refusing a subscription. */
const READY_RECHECK_MS = 1_000;
const CONNECTED: Metric = { name: "contractbus_nats_connected", help: "1 while the connection to NATS is up." };
const SETTINGS_REFUSED: Metric = {
  name: "contractbus_settings_refused",
  help: "1 while the settings file has changed, and cannot be used.",
};
/** What a source's leader does beside publishing. A task may return a promise of its end. */
const LEADER_TASKS = [serveCommands, answerAdminRequests, pollCacheSnapshot];
/** How long a closing bus works on the writes that it has taken. */
const LAST_WRITES_MS = 2_000;

/** A bus in this process. It watches the clusters itself, and with `nats` it publishes too. */
export interface Bus extends BusClient {
  /**
   * Resolves once ready. It waits through outages of NATS and of the clusters, and for missing CRDs or RBAC:
   * `readiness` and the logger say what for. It rejects, with the bus closed, on what waiting cannot mend.
   */
  start(): Promise<void>;
  /** Resolves after `close`, and rejects if the bus stopped by itself. */
  readonly closed: Promise<void>;
  readiness(): Readiness;
  /** In Prometheus's text format. */
  metrics(): Promise<string>;
}

const checkOptions = optionsChecker(OPTION_RULES);

/** Makes no connection yet. Throws a UsageError if an option, or a file that one names, is wrong. */
export function createBus(options: BusOptions = {}): Bus {
  return new EmbeddedBus(options);
}

type Served = ServedSource<KubeSource>;

/** Beyond `Bus`, it has what `serve` needs in order to reload its settings. */
export class EmbeddedBus implements Bus {
  readonly #options: BusOptions;
  readonly #meter = new PrometheusMeter();
  readonly #telemetry: Telemetry;
  readonly #joinFailures: FailureLog;
  readonly #sources: readonly Served[];
  readonly #declared: readonly DeclaredTopics[];
  readonly #client: BusClient;
  readonly #stopping = childController();
  readonly #closed = deferred<void>();
  readonly #progress = new Wakeup();
  readonly #problems = new Map<Served, ReadonlyMap<string, string>>();
  #campaigns: ReadonlyMap<Served, Campaign<Term>> = new Map();
  #link: Link | undefined;
  #tasksEnded = Promise.resolve();
  #hasStarted = false;
  #areSettingsRefused = false;
  #started: Promise<void> | undefined;
  #stopped: Promise<void> | undefined;

  constructor(options: BusOptions) {
    checkOptions(options);
    if (options.nats) checkNatsOptions(options.nats);
    declaredTopics(options);
    this.#options = options;
    this.#telemetry = new Telemetry(options.logger, this.#meter);
    this.#joinFailures = new FailureLog(this.#telemetry.log, "connecting to NATS");
    const sources = openSources(options, this.#telemetry);
    checkSnapshotUrls(options, sources);
    const quota = { records: options.workspaceMaxRecords, bytes: options.workspaceMaxBytes };
    this.#sources = sources.map((source) => {
      const telemetry = this.#telemetry.with({ source: source.name });
      return new ServedSource(source, projectionsOf(options, telemetry), telemetry, { quota });
    });
    this.#declared = this.#sources.map((served) => new DeclaredTopics(served));
    this.redeclare(options);
    this.#client = busClient({
      feed: localFeed(this.#sources),
      topics: async (workspace) => localTopics(this.#sources, workspace),
      command: localCommands(sources),
      joinGroup: (...joining) => {
        if (this.#link) return joinGroup({ link: this.#link, groupKey: options.nats?.groupKey }, ...joining);
        throw new UsageError("a group needs NATS: give createBus `nats`, and await start() first");
      },
      log: this.#telemetry.log,
    });
    meterReadiness(this.#telemetry, () => this.readiness());
    this.#telemetry.gauge(SETTINGS_REFUSED, () => Number(this.#areSettingsRefused));
  }

  get closed(): Promise<void> {
    return this.#closed.promise;
  }

  workspace(name: string): Workspace {
    return this.#client.workspace(name);
  }

  workspaces(glob: string): Workspaces {
    return this.#client.workspaces(glob);
  }

  start(): Promise<void> {
    if (this.#stopped) return Promise.reject(new ClosedError("the bus is closed; make another with createBus"));
    this.#started ??= this.#start().catch(async (error) => {
      await this.#stop(error);
      throw error;
    });
    return this.#started;
  }

  close(): Promise<void> {
    return this.#stop();
  }

  readiness(): Readiness {
    const hasNats = this.#options.nats !== undefined;
    const nats = hasNats ? (this.#link?.connected ? "connected" : "disconnected") : "off";
    const sources = this.#sources.map((served) => {
      const own = hasNats ? campaignReadiness(served, this.#campaigns.get(served)) : localReadiness(served);
      const problems = {
        ...own.problems,
        ...served.problems,
        ...Object.fromEntries(this.#problems.get(served) ?? []),
      };
      return { name: served.source.name, ...own, problems };
    });
    const natsDetail = this.#link ? this.#link.connectionProblem() : this.#joinFailures.cause;
    const ready = !this.#stopping.signal.aborted && natsDetail === undefined && isReady(nats, sources);
    return { ready, nats, ...(natsDetail !== undefined && { natsDetail }), sources };
  }

  metrics(): Promise<string> {
    return this.#meter.text();
  }

  /** Serves the declared topics of these checked options from now on. If it throws, nothing has changed. */
  redeclare(options: BusOptions): void {
    const { kinds, declare } = options;
    for (const each of this.#declared) each.check(options);
    for (const each of this.#declared) each.declare(structuredClone({ kinds, declare }));
    this.refuseSettings(undefined);
  }

  /** Shows why the settings file was refused, until the next `redeclare`. */
  refuseSettings(cause: string | undefined): void {
    this.#areSettingsRefused = cause !== undefined;
    for (const served of this.#sources) served.report("the settings file", cause);
  }

  async #start(): Promise<void> {
    const { signal } = this.#stopping;
    signal.throwIfAborted();
    meterEventLoopDelay(this.#telemetry, signal);
    if (this.#options.nats) await this.#publish(this.#options.nats);
    else
      for (const served of this.#sources) {
        served.hold(signal, this.#progress);
        this.#startTasks(served, signal);
      }
    const refusal = (): Error | undefined =>
      Array.from(this.#campaigns.values(), ({ role }) => role).find((role) => role.role === "refused")?.error;
    const isDecided = (): boolean => refusal() !== undefined || this.readiness().ready;
    while (!isDecided()) {
      await this.#progress.until(isDecided, READY_RECHECK_MS, signal);
      signal.throwIfAborted();
    }
    if (refusal()) throw refusal();
    this.#hasStarted = true;
  }

  async #publish(nats: NatsOptions): Promise<void> {
    const { streamReplicas = DEFAULTS.streamReplicas, streamStorage = DEFAULTS.streamStorage } = this.#options;
    const { leaseTtlMs = DEFAULTS.leaseTtlMs, goneTtlMs = DEFAULTS.goneTtlMs } = this.#options;
    const { signal } = this.#stopping;
    const storage = { replicas: streamReplicas, storage: streamStorage, maxBytes: this.#options.streamMaxBytes };
    const settings = {
      storage,
      leaseTtlMs,
      goneTtlMs,
      progress: this.#progress,
      logsRefusals: () => this.#hasStarted,
      // It logs nothing, since the main connection reports every outage.
      connectAgain: (opening: AbortSignal) => openConnection(nats, new Telemetry().log, opening),
    };
    this.#telemetry.gauge(CONNECTED, () => Number(this.#link?.connected ?? false));
    const link = await joinNats(nats, storage, { log: this.#telemetry.log, failureLog: this.#joinFailures }, signal);
    this.#link = link;
    void link.connection.closed().then((error) => error && this.#stop(error));
    this.#campaigns = startCampaigns(link, this.#sources, settings, this.#telemetry, signal, (served, term) =>
      this.#startTasks(served, term.signal, { link, term }),
    );
  }

  #startTasks(served: Served, signal: AbortSignal, nats?: LeaderContext["nats"]): void {
    const problems = new Map<string, string>();
    this.#problems.set(served, problems);
    signal.addEventListener("abort", () => this.#problems.delete(served));
    const context: LeaderContext = {
      source: served.source,
      options: this.#options,
      telemetry: served.telemetry,
      signal,
      isLeading: () => !signal.aborted && (nats?.term.lease.mayWrite() ?? true),
      report: (task, problem) => void (problem === undefined ? problems.delete(task) : problems.set(task, problem)),
      problems,
      nats,
    };
    this.#tasksEnded = Promise.allSettled([this.#tasksEnded, ...LEADER_TASKS.map((task) => task(context))]).then(
      () => {},
    );
  }

  #stop(failure?: unknown): Promise<void> {
    this.#stopped ??= (async () => {
      await this.#client.close();
      this.#stopping.abort(new ClosedError("the bus was closed"));
      await Promise.all(Array.from(this.#campaigns.values(), ({ ended }) => ended));
      await settledWithin(LAST_WRITES_MS, this.#tasksEnded);
      for (const served of this.#sources) served.close();
      await this.#link?.close();
      if (failure === undefined) this.#closed.resolve();
      else this.#closed.reject(failure);
    })();
    return this.#stopped;
  }
}
