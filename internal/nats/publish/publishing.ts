import type { ServedSource } from "../../runtime/served-source.ts";
import type { Metric, Telemetry } from "../../runtime/telemetry.ts";
import type { Link } from "../connection/link.ts";
import { Campaign } from "../election/campaign.ts";
import { LeaseBucket } from "../election/lease-bucket.ts";
import { Replicas } from "../election/replicas.ts";
import { audits } from "../integrity/audits.ts";
import type { StorageSettings } from "../stream/stream.ts";
import type { Term } from "./term.ts";

const CONNECTED: Metric = { name: "contractbus_nats_connected", help: "1 while the connection to NATS is up." };

export interface PublishingSettings {
  readonly storage: StorageSettings;
  readonly leaseTtlMs: number;
  readonly goneTtlMs: number;
}

export function meterConnection(telemetry: Telemetry, link: () => Link | undefined): void {
  telemetry.gauge(CONNECTED, () => Number(link()?.connected ?? false));
}

/** Campaigns for each source until `stopping` aborts. `onTerm` is called whenever this process begins to lead one. */
export function startCampaigns<Served extends ServedSource>(
  link: Link,
  sources: readonly Served[],
  settings: PublishingSettings,
  telemetry: Telemetry,
  stopping: AbortSignal,
  onTerm: (served: Served, term: Term) => void,
): Map<Served, Campaign> {
  // The audit outlives `stopping`, so that terms can drain.
  const drained = new AbortController();
  const shared = {
    ...settings,
    link,
    bucket: new LeaseBucket(link),
    replicas: new Replicas(link, settings.leaseTtlMs, stopping),
    audit: audits(link, settings.storage, telemetry, drained.signal),
  };
  const campaigns = new Map(
    sources.map((served) => [served, new Campaign(served, shared, stopping, (term) => onTerm(served, term))]),
  );
  void Promise.all(Array.from(campaigns.values(), ({ ended }) => ended)).then(() => drained.abort());
  return campaigns;
}
