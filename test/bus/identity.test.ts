import { expect, test } from "vitest";
import { Wakeup } from "../../internal/async/wakeup.ts";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { ServedSource } from "../../internal/runtime/served-source.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { startCampaigns } from "../../src/server/campaigns.ts";
import { cleanUp, closedAfter, eventually, privateNats } from "../support/index.ts";

test("a replica that was refused leads once its cluster turns out to be the one that the lease names", async () => {
  const telemetry = new Telemetry();
  const link = closedAfter(await openConnection({ servers: (await privateNats()).url }, telemetry.log));
  const storage = { replicas: 1, storage: "memory" };
  const claim = { kind: "kubernetes", name: "eu-1" };
  const bucket = new LeaseBucket(link);
  await bucket.create(storage);
  await bucket.write({ source: "eu-1", claim, cluster: "uid:rebuilt", holder: null, term: 1, ttlMs: 10_000 }, 0);

  let cluster = "uid:old";
  const served = new ServedSource({ name: "eu-1", claim, identify: async () => cluster }, [], telemetry);
  const stopping = new AbortController();
  const settings = {
    storage,
    leaseTtlMs: 10_000,
    goneTtlMs: 60_000,
    progress: new Wakeup(),
    logsRefusals: () => false,
  };
  const campaign = startCampaigns(link, [served], settings, telemetry, stopping.signal, () => {}).get(served);
  cleanUp(() => {
    stopping.abort();
    return campaign.ended;
  });
  await eventually(() => campaign.role.role === "refused");
  cluster = "uid:rebuilt";
  await expect.poll(() => campaign.role.role).toBe("leader");
});
