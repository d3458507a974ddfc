import { ClosedError, UsageError } from "../../api/errors.ts";
import { deferred } from "../../internal/async/deferred.ts";
import { childController } from "../../internal/async/signals.ts";
import { pause, settledWithin } from "../../internal/async/timers.ts";
import { checkOptions } from "../../internal/input/option-rules.ts";
import type { KubeSource } from "../../internal/kube/kube-source.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import { checkNatsOptions } from "../../internal/nats/connection/open.ts";
import type { NatsOptions } from "../../internal/nats/connection/options.ts";
import type { Campaign } from "../../internal/nats/election/campaign.ts";
import { GroupKeeper } from "../../internal/nats/groups/keeper.ts";
import { joinGroup } from "../../internal/nats/groups/member.ts";
import { meterConnection, startCampaigns } from "../../internal/nats/publish/publishing.ts";
import { localFeed } from "../../internal/runtime/local-feed.ts";
import { ServedSource } from "../../internal/runtime/served-source.ts";
import { FailureLog, Telemetry } from "../../internal/runtime/telemetry.ts";
import { type BusClient, busClient, type Workspace, type Workspaces } from "../client/workspaces.ts";
import { DEFAULTS } from "../settings/defaults.ts";
import type { BusOptions } from "../settings/options.ts";
import { OPTION_RULES } from "../settings/rules.ts";
import { checkSnapshotUrls } from "./cache.ts";
import { joinNats } from "./join-nats.ts";
import { DUTIES, type DutyContext } from "./leader-tasks.ts";
import { PrometheusMeter } from "./metrics.ts";
import { isReady, type Readiness } from "./readiness.ts";
import { meterReadiness } from "./readiness-metrics.ts";
import { openSources } from "./sources.ts";
import { campaignStanding, localStanding } from "./standings.ts";
import { projectionsOf } from "./topics.ts";
import { localCommands } from "./writes.ts";

const READY_POLL_MS = 10;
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

/** Makes no connection yet. Throws a UsageError if an option, or a file that one names, is wrong. */
export function createBus(options: BusOptions = {}): Bus {
  return new EmbeddedBus(options);
}

type Served = ServedSource<KubeSource>;

class EmbeddedBus implements Bus {
  readonly #options: BusOptions;
  readonly #meter = new PrometheusMeter();
  readonly #telemetry: Telemetry;
  readonly #joinFailures: FailureLog;
  readonly #sources: readonly Served[];
  readonly #client: BusClient;
  readonly #stopping = childController();
  readonly #closed = deferred<void>();
  readonly #problems = new Map<Served, ReadonlyMap<string, string>>();
  #campaigns: ReadonlyMap<Served, Campaign> = new Map();
  #link: Link | undefined;
  #dutiesEnded = Promise.resolve();
  #started: Promise<void> | undefined;
  #stopped: Promise<void> | undefined;

  constructor(options: BusOptions) {
    checkOptions(OPTION_RULES, options);
    if (options.nats) checkNatsOptions(options.nats);
    this.#options = options;
    this.#telemetry = new Telemetry(options.logger, this.#meter);
    this.#joinFailures = new FailureLog(this.#telemetry.log, "connecting to NATS");
    const sources = openSources(options, this.#telemetry);
    checkSnapshotUrls(options, sources);
    this.#sources = sources.map((source) => {
      const telemetry = this.#telemetry.with({ source: source.name });
      return new ServedSource(source, projectionsOf(options, telemetry), telemetry);
    });
    this.#client = busClient({
      feed: localFeed(this.#sources),
      command: localCommands(sources),
      joinGroup: (...joining) => {
        if (this.#link) return joinGroup({ link: this.#link, groupKey: options.nats?.groupKey }, ...joining);
        throw new UsageError("a group needs NATS: give createBus `nats`, and await start() first");
      },
      log: this.#telemetry.log,
    });
    meterReadiness(this.#telemetry, () => this.readiness());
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
      const standing = hasNats ? campaignStanding(served, this.#campaigns.get(served)) : localStanding(served);
      const problems = { ...standing.problems, ...Object.fromEntries(this.#problems.get(served) ?? []) };
      return { name: served.source.name, ...standing, problems };
    });
    const natsDetail = this.#link ? this.#link.connectionProblem() : this.#joinFailures.cause;
    const ready = !this.#stopping.signal.aborted && natsDetail === undefined && isReady(nats, sources);
    return { ready, nats, ...(natsDetail !== undefined && { natsDetail }), sources };
  }

  metrics(): Promise<string> {
    return this.#meter.text();
  }

  async #start(): Promise<void> {
    const { signal } = this.#stopping;
    signal.throwIfAborted();
    if (this.#options.nats) await this.#publish(this.#options.nats);
    else for (const served of this.#sources) this.#startDuties(served, served.hold(signal), signal);
    while (true) {
      for (const { role } of this.#campaigns.values()) if (role.role === "refused") throw role.error;
      if (this.readiness().ready) break;
      await pause(READY_POLL_MS, signal);
      signal.throwIfAborted();
    }
    for (const campaign of this.#campaigns.values()) campaign.logRefusals();
  }

  async #publish(nats: NatsOptions): Promise<void> {
    const { streamReplicas = DEFAULTS.streamReplicas, streamStorage = DEFAULTS.streamStorage } = this.#options;
    const { leaseTtlMs = DEFAULTS.leaseTtlMs, goneTtlMs = DEFAULTS.goneTtlMs } = this.#options;
    const { signal } = this.#stopping;
    const storage = { replicas: streamReplicas, storage: streamStorage, maxBytes: this.#options.streamMaxBytes };
    const settings = { storage, leaseTtlMs, goneTtlMs };
    meterConnection(this.#telemetry, () => this.#link);
    const link = await joinNats(nats, storage, { log: this.#telemetry.log, failureLog: this.#joinFailures }, signal);
    this.#link = link;
    void link.connection.closed().then((error) => error && this.#stop(error));
    void new GroupKeeper(link).run(signal);
    this.#campaigns = startCampaigns(link, this.#sources, settings, this.#telemetry, signal, (served, term) =>
      this.#startDuties(served, served.states ?? new Map(), term.signal, { link, term }),
    );
  }

  #startDuties(served: Served, topics: DutyContext["topics"], signal: AbortSignal, nats?: DutyContext["nats"]): void {
    const problems = new Map<string, string>();
    this.#problems.set(served, problems);
    signal.addEventListener("abort", () => this.#problems.delete(served));
    const context: DutyContext = {
      source: served.source,
      topics,
      options: this.#options,
      telemetry: served.telemetry,
      signal,
      isLeading: () => !signal.aborted && (nats?.term.lease.isHeld() ?? true),
      report: (duty, problem) => void (problem === undefined ? problems.delete(duty) : problems.set(duty, problem)),
      problems,
      nats,
    };
    this.#dutiesEnded = Promise.allSettled([this.#dutiesEnded, ...DUTIES.map((duty) => duty(context))]).then(() => {});
  }

  #stop(failure?: unknown): Promise<void> {
    this.#stopped ??= (async () => {
      await this.#client.close();
      this.#stopping.abort(new ClosedError("the bus was closed"));
      await Promise.all(Array.from(this.#campaigns.values(), ({ ended }) => ended));
      await settledWithin(LAST_WRITES_MS, this.#dutiesEnded);
      for (const served of this.#sources) served.close();
      await this.#link?.close();
      if (failure === undefined) this.#closed.resolve();
      else this.#closed.reject(failure);
    })();
    return this.#stopped;
  }
}
