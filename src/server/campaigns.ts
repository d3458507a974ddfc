import type { Wakeup } from "../../internal/async/index.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import { WorkService } from "../../internal/nats/dispatch/service.ts";
import { Campaign } from "../../internal/nats/election/campaign.ts";
import type { Lease } from "../../internal/nats/election/lease.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { renewalsBeside } from "../../internal/nats/election/lease-connection.ts";
import { Replicas } from "../../internal/nats/election/replicas.ts";
import { GroupKeeper } from "../../internal/nats/groups/keeper.ts";
import type { Audit } from "../../internal/nats/integrity/audit.ts";
import { superviseAudits } from "../../internal/nats/integrity/supervisor.ts";
import { Eviction } from "../../internal/nats/publish/eviction.ts";
import { Term } from "../../internal/nats/publish/term.ts";
import { Writer } from "../../internal/nats/publish/writer.ts";
import { answerScope } from "../../internal/nats/services/scope.ts";
import { answerStatus, answerWhileBlocked } from "../../internal/nats/services/status.ts";
import { answerTopics } from "../../internal/nats/services/topics.ts";
import { WatchService } from "../../internal/nats/services/watch.ts";
import { answerWritten } from "../../internal/nats/services/written.ts";
import type { StorageSettings } from "../../internal/nats/stream/stream.ts";
import type { ServedSource } from "../../internal/runtime/served-source.ts";
import type { Telemetry } from "../../internal/runtime/telemetry.ts";

interface Settings {
  readonly storage: StorageSettings;
  readonly leaseTtlMs: number;
  readonly goneTtlMs: number;
  /** Fired when the readiness of a source may have changed. */
  readonly progress: Wakeup;
  logsRefusals(): boolean;
  /** Opens a further connection to NATS, for the renewals of leases. */
  connectAgain?(signal: AbortSignal): Promise<Link>;
}

/** These last as long as the lease, through any number of terms. */
interface LeaseServices {
  readonly watch: WatchService;
  readonly work: WorkService;
}

/** Campaigns for each source until `stopping` aborts. `onTerm` is called whenever this process begins to lead one. */
export function startCampaigns<Served extends ServedSource>(
  link: Link,
  sources: readonly Served[],
  settings: Settings,
  telemetry: Telemetry,
  stopping: AbortSignal,
  onTerm: (served: Served, term: Term) => void,
): Map<Served, Campaign<Term>> {
  // The audit outlives `stopping`, so that terms can drain.
  const drained = new AbortController();
  const replicas = new Replicas(link, settings.leaseTtlMs, stopping);
  const currentAudit = superviseAudits(link, settings.storage, telemetry, drained.signal);
  let opened: { audit: Audit; writer: Writer } | undefined;
  async function openStream(): Promise<{ audit: Audit; writer: Writer }> {
    const audit = await currentAudit();
    if (opened?.audit === audit) return opened;
    answerWritten(link, audit);
    opened = { audit, writer: new Writer(link, audit.sequences, audit.signal, (refusal) => audit.end(refusal)) };
    return opened;
  }
  const keeper = new GroupKeeper(link);
  void keeper.run(stopping);
  const eviction = new Eviction(link, telemetry);
  const bucket = new LeaseBucket(link, eviction.withRoomForLease);
  const { connectAgain } = settings;
  const renewals = connectAgain && renewalsBeside(link, connectAgain, eviction.withRoomForLease, stopping);
  const shared = { ...settings, link, bucket, renewals, replicas, eviction, openStream };

  function campaignFor(served: Served): Campaign<Term> {
    const services = new WeakMap<Lease, LeaseServices>();
    let blockedBy: string | undefined;
    const startServices = (lease: Lease): LeaseServices => {
      const started = {
        watch: new WatchService(link, served, lease),
        work: new WorkService(link, served, lease, keeper, () => blockedBy),
      };
      services.set(lease, started);
      answerScope(link, lease, () => started.watch.leader);
      answerTopics(link, served, lease, () => started.watch.leader);
      return started;
    };
    const newTerm = (lease: Lease, isRepair: boolean): Term => {
      const { watch, work } = services.get(lease) ?? startServices(lease);
      const term = new Term(
        served,
        lease,
        { ...shared, onListing: (since) => watch.serve(since), onStored: (address) => work.stored(address) },
        isRepair,
      );
      watch.leader = term;
      work.begin(term);
      answerStatus(link, served, term);
      return term;
    };
    const answerBlocked = answerWhileBlocked(link, served, stopping);
    const onBlocked = (cause: string | undefined, lastTerm: number): void => {
      blockedBy = cause;
      answerBlocked(cause, lastTerm);
    };
    const serveWithoutStream = (lease: Lease): boolean => services.get(lease)?.watch.serveWithoutStream() ?? false;
    const onBegin = (term: Term): void => onTerm(served, term);
    return new Campaign(served, { ...shared, newTerm, serveWithoutStream, onBlocked, onBegin }, stopping);
  }
  const campaigns = new Map(sources.map((served) => [served, campaignFor(served)]));
  void Promise.all(Array.from(campaigns.values(), ({ ended }) => ended)).then(() => drained.abort());
  return campaigns;
}
