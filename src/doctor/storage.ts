// Tries JetStream's store with writes that leave nothing behind.
import { randomUUID } from "node:crypto";
import { StorageType, type StreamInfo } from "@nats-io/jetstream";
import { ContractBusError } from "../../api/errors.ts";
import { retry } from "../../internal/async/index.ts";
import { isJetStreamError, isJetStreamLimit, unless } from "../../internal/nats/connection/jetstream-errors.ts";
import { type Link, permissionViolation } from "../../internal/nats/connection/link.ts";
import { LEASE_BUCKET_BYTES, LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { accountLimits, type StorageSettings, storageType } from "../../internal/nats/stream/stream.ts";

/** A trial message is about as large as a record. */
const TRIAL_BYTES = 4_096;
const TRIAL_ATTEMPTS = 4;
const TRIAL_PATIENCE_MS = 5_000;
const TRIAL_BACKOFF = { initialMs: 100, maxMs: 100 };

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
    // The stream and the lease bucket must fit the store together. A limit on one stream's size does not apply to
    // their sum, so that refusal is ignored.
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
  // The account may have no room for a trial stream, so the limits that can be read are checked too.
  if ((ofStream > 0 && maxBytes > ofStream) || (ofAccount > 0 && maxBytes + LEASE_BUCKET_BYTES > ofAccount)) {
    throw new ContractBusError(
      "the account allows no stream so large: raise its limit, or give a smaller --stream-max-bytes",
    );
  }
  await unless("too-many-streams", tryStream(link, { storage, replicas: config.num_replicas }, growth));
}

/** Retries, since the server can fail to create the stream while another doctor's trial stream is being deleted. */
function tryStream(link: Link, settings: StorageSettings, bytes: number): Promise<void> {
  return retry(() => writeToTrialStream(link, settings, bytes), {
    backoff: TRIAL_BACKOFF,
    onFailure(error, { attempt }) {
      const isLimit = isJetStreamLimit(error) && !isJetStreamError(error, "store-failed");
      if (attempt === TRIAL_ATTEMPTS || isLimit || permissionViolation(error)) throw error;
    },
  });
}

/** Creates a stream of this size, writes to it, and deletes it. */
async function writeToTrialStream(link: Link, settings: StorageSettings, bytes: number): Promise<void> {
  const { trialStream: name, trial } = link.subjects;
  const { streams } = await link.manager;
  // The server refuses a deletion that has a body. This shows that the user may delete, before anything is made.
  await unless("has-body", link.call(`STREAM.DELETE.${name}`, { trial: true }));
  const config = {
    name,
    // This makes the settings unique, since the server accepts a second creation with identical settings.
    description: randomUUID(),
    subjects: [trial],
    storage: storageType(settings),
    num_replicas: settings.replicas,
    max_bytes: bytes,
  };
  // Permissions allow only this name, so a doctor waits while another doctor uses it. A stream that outlasts the
  // deadline was left by a doctor that was killed.
  const deadline = performance.now() + TRIAL_PATIENCE_MS;
  await retry(() => streams.add(config), {
    backoff: TRIAL_BACKOFF,
    async onFailure(error) {
      if (!isJetStreamError(error, "name-taken")) throw error;
      if (performance.now() > deadline) await unless("no-stream", streams.delete(name));
    },
  });
  await link.jetstream.publish(trial, trialMessage(link)).finally(() => unless("no-stream", streams.delete(name)));
}
