// What JetStream will let the bus and its subscribers do. Most of its limits cannot be read, so they are tried.
import { randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { StorageType, type StreamInfo } from "@nats-io/jetstream";
import { ContractBusError } from "../../../api/errors.ts";
import { checkNoStreamElsewhere } from "../../../internal/nats/domains.ts";
import { isJetStreamError, isJetStreamLimit, unless } from "../../../internal/nats/jetstream-errors.ts";
import { LEASE_BUCKET_BYTES, LeaseBucket } from "../../../internal/nats/lease-bucket.ts";
import { type Link, permissionViolation } from "../../../internal/nats/link.ts";
import { askReport } from "../../../internal/nats/source-report.ts";
import {
  accountLimits,
  checkStream,
  consumerLimit,
  type StorageSettings,
  storageType,
  unappliedSettings,
} from "../../../internal/nats/stream.ts";
import { Tail } from "../../../internal/nats/tail.ts";
import { jitter } from "../../../internal/runtime/backoff.ts";
import type { Findings } from "./findings.ts";

/** About as large as a record. */
const TRIAL_BYTES = 4_096;
const TRIAL_ATTEMPTS = 4;
const TRIAL_PATIENCE_MS = 5_000;
const TRIAL_RETRY_MS = 100;
/** What nats-server 2.15 allows a stream that names no limit. */
const DEFAULT_MAX_CONSUMERS = 1_000;

const isNearly = (used: number, limit: number): boolean => limit > 0 && used >= limit * 0.95;

export async function examineJetStream(
  link: Link,
  stream: StreamInfo | undefined,
  settings: StorageSettings,
  findings: Findings,
): Promise<void> {
  const fits = await findings.check("stream", () =>
    stream ? checkFit(link, stream, settings) : checkRoom(link, settings),
  );
  if (!fits) return;
  await findings.attempt("storage", async () => {
    const isTried = await tryStorage(link, stream, settings);
    await checkLeaders(link);
    if (isTried) findings.add("ok", "storage", "takes a write");
    else
      findings.add(
        "warning",
        "storage",
        "could not be tried: give this user today's `contractbus permissions --serve`",
      );
  });
  if (!stream) return;
  for (const remark of unappliedSettings(stream.config, settings)) findings.add("warning", "stream", remark);
  if (!(await findings.check("reading", () => tryReading(link)))) return;
  for (const remark of await consumerRemarks(link, stream)) findings.add("warning", "consumers", remark);
}

async function checkFit(link: Link, info: StreamInfo, settings: StorageSettings): Promise<string> {
  const { config, state } = info;
  await checkStream(link, info, settings);
  if (isNearly(state.messages, config.max_msgs) || isNearly(state.bytes, settings.maxBytes ?? config.max_bytes)) {
    throw new ContractBusError(`${config.name} is full, or nearly: raise --stream-max-bytes, or its max_msgs`);
  }
  return `${config.name} fits, and holds ${state.messages} message${state.messages === 1 ? "" : "s"}`;
}

/** Listing streams by subject is no right that the bus needs, so a refusal shows nothing. */
async function checkRoom(link: Link, { storage }: StorageSettings): Promise<string> {
  const { stream, allState, epoch } = link.subjects;
  const manager = await link.manager;
  for (const subject of [allState, epoch]) {
    const rival = await manager.streams.find(subject).catch(() => undefined);
    if (rival) throw new ContractBusError(`the stream ${rival} holds ${subject}: delete it, or choose another --bus`);
  }
  await checkNoStreamElsewhere(link);
  const { limits, streams = 0 } = (await manager.getAccountInfo().catch(() => undefined)) ?? {};
  const needed = (await findBucket(link)) ? 1 : 2;
  if (limits && limits.max_streams > 0 && limits.max_streams - streams < needed) {
    throw new ContractBusError("the account has no room for the bus's two streams: raise its max_streams");
  }
  return `${stream} does not exist yet; serve creates it, in ${storage} storage`;
}

async function findBucket(link: Link): Promise<StreamInfo | undefined> {
  return unless("no-stream", (await link.manager).streams.info(`KV_${link.subjects.leaseBucket}`));
}

/** Stores one message and removes it again. Says whether the user was allowed to try. */
async function tryStorage(link: Link, stream: StreamInfo | undefined, settings: StorageSettings): Promise<boolean> {
  // The stream refuses this write, which shows that writes reach it.
  if (stream)
    await unless("wrong-stream", link.jetstream.publish(link.subjects.epoch, "", { expect: { streamName: "none" } }));
  const bucket = await findBucket(link);
  if (bucket) await new LeaseBucket(link).tryWrite(trialMessage(link));
  const streamBytes = stream ? 0 : settings.maxBytes;
  try {
    if (stream) await tryResize(link, stream, settings);
    if (!stream) await tryStream(link, settings, streamBytes ?? -1);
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
  const leftAt = performance.now() + TRIAL_PATIENCE_MS;
  while (!(await unless("name-taken", streams.add(config)))) {
    if (performance.now() > leftAt) await unless("no-stream", streams.delete(name));
    await delay(jitter(TRIAL_RETRY_MS));
  }
  await link.jetstream.publish(trial, trialMessage(link)).finally(() => unless("no-stream", streams.delete(name)));
}

/** A bus that runs knows of refusals that one small write does not meet. */
async function checkLeaders(link: Link): Promise<void> {
  const sources = await new LeaseBucket(link).list();
  for (const report of await Promise.all(sources.map(({ source }) => askReport(link, source)))) {
    const { detail } = report?.topics.find(({ state, detail }) => state === "repairing" && detail) ?? {};
    if (detail) throw new ContractBusError(`${report?.leader} cannot use the stream: ${detail}`);
  }
}

/** As a subscriber does, through a consumer of its own. */
async function tryReading(link: Link): Promise<string> {
  await Tail.readAll(link, { filter: link.subjects.epoch, receive: () => {} }, new AbortController().signal);
  return "a consumer can be made and pulled from";
}

async function consumerRemarks(link: Link, { config, state }: StreamInfo): Promise<string[]> {
  const limit = await consumerLimit(link, config);
  const raise = "Each subscription and each group takes one; raise max_consumers on the stream or the account";
  return [
    limit === undefined &&
      `${config.name} sets no max_consumers, so nats-server 2.15 and later allow it ${DEFAULT_MAX_CONSUMERS}. ${raise}`,
    limit !== undefined &&
      (limit <= DEFAULT_MAX_CONSUMERS || isNearly(state.consumer_count, limit)) &&
      `${config.name} has ${state.consumer_count} of at most ${limit} consumers. ${raise}`,
    Boolean(config.consumer_limits?.inactive_threshold) &&
      "the stream's consumer_limits remove an idle group, and with it the deletions that it has missed: " +
        "lift their inactive_threshold",
  ].filter((remark) => remark !== false);
}
