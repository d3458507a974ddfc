// Tries JetStream's store with writes that leave nothing behind.
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { StorageType, type StreamInfo } from "@nats-io/jetstream";
import { ContractBusError } from "../../api/errors.ts";
import { jitter } from "../../internal/async/backoff.ts";
import { isJetStreamError, isJetStreamLimit, unless } from "../../internal/nats/connection/jetstream-errors.ts";
import { type Link, permissionViolation } from "../../internal/nats/connection/link.ts";
import { LEASE_BUCKET_BYTES, LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { accountLimits, type StorageSettings, storageType } from "../../internal/nats/stream/stream.ts";

/** About as large as a record. */
const TRIAL_BYTES = 4_096;
const TRIAL_ATTEMPTS = 4;
const TRIAL_PATIENCE_MS = 5_000;
const TRIAL_RETRY_MS = 100;

export async function findBucket(link: Link): Promise<StreamInfo | undefined> {
  return unless("no-stream", (await link.manager).streams.info(`KV_${link.subjects.leaseBucket}`));
}

/** Stores one message and removes it again. Says whether the user was allowed to try. */
export async function tryStorage(
  link: Link,
  stream: StreamInfo | undefined,
  settings: StorageSettings,
): Promise<boolean> {
  // The stream refuses this write, which shows that writes reach it.
  if (stream)
    await unless("wrong-stream", link.jetstream.publish(link.subjects.epoch, "", { expect: { streamName: "none" } }));
  const bucket = await findBucket(link);
  if (bucket) await new LeaseBucket(link).tryWrite(trialMessage(link));
  const streamBytes = stream ? 0 : settings.maxBytes;
  try {
    if (stream) await tryResize(link, stream, settings);
    else await tryStream(link, settings, streamBytes ?? -1);
    // Both must fit the store together. A limit on the size of one stream does not hold for their sum.
    if (!bucket) await unless("unfit-settings", tryStream(link, settings, (streamBytes ?? 0) + LEASE_BUCKET_BYTES));
    return true;
  } catch (error) {
    if (permissionViolation(error)) return false;
    throw error;
  }
}

function trialMessage({ connection }: Link): string {
  return " ".repeat(Math.min(TRIAL_BYTES, (connection.info?.max_payload ?? TRIAL_BYTES) / 2));
}

/** A second stream of the added size stands in for the growth that `--stream-max-bytes` asks for. */
async function tryResize(link: Link, { config }: StreamInfo, { maxBytes = 0 }: StorageSettings): Promise<void> {
  const growth = maxBytes - Math.max(config.max_bytes, 0);
  if (growth <= 0) return;
  const storage = config.storage === StorageType.Memory ? "memory" : "file";
  const limits = await accountLimits(link, config);
  const [ofStream = 0, ofAccount = 0] =
    storage === "memory"
      ? [limits?.memory_max_stream_bytes, limits?.max_memory]
      : [limits?.storage_max_stream_bytes, limits?.max_storage];
  // The account may have no room for a trial stream, so what can be read of its limits is checked too.
  if ((ofStream > 0 && maxBytes > ofStream) || (ofAccount > 0 && maxBytes + LEASE_BUCKET_BYTES > ofAccount)) {
    throw new ContractBusError(
      "the account allows no stream so large: raise its limit, or give a smaller --stream-max-bytes",
    );
  }
  await unless("too-many-streams", tryStream(link, { storage, replicas: config.num_replicas }, growth));
}

/** The server can fail a stream that is made while another doctor's is being deleted, so a failure must repeat to count. */
async function tryStream(link: Link, settings: StorageSettings, bytes: number): Promise<void> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await writeToTrialStream(link, settings, bytes);
    } catch (error) {
      const isLimit = isJetStreamLimit(error) && !isJetStreamError(error, "store-failed");
      if (attempt === TRIAL_ATTEMPTS || isLimit || permissionViolation(error)) throw error;
      await delay(jitter(TRIAL_RETRY_MS));
    }
  }
}

/** Creates a stream of this size, writes to it, and deletes it. */
async function writeToTrialStream(link: Link, settings: StorageSettings, bytes: number): Promise<void> {
  const { trialStream: name, trial } = link.subjects;
  const { streams } = await link.manager;
  // The server refuses a deletion that has a body. This shows that the user may delete, before anything is made.
  await unless("has-body", link.call(`STREAM.DELETE.${name}`, { trial: true }));
  const config = {
    name,
    // The server takes a second creation with the very same settings as a success.
    description: randomUUID(),
    subjects: [trial],
    storage: storageType(settings),
    num_replicas: settings.replicas,
    max_bytes: bytes,
  };
  // Permissions allow one name, so doctors take turns with it. A stream that stays was left by one that was killed.
  const deadline = performance.now() + TRIAL_PATIENCE_MS;
  while (!(await unless("name-taken", streams.add(config)))) {
    if (performance.now() > deadline) await unless("no-stream", streams.delete(name));
    await delay(jitter(TRIAL_RETRY_MS));
  }
  await link.jetstream.publish(trial, trialMessage(link)).finally(() => unless("no-stream", streams.delete(name)));
}
