import { randomUUID } from "node:crypto";
import {
  type AccountLimits,
  DiscardPolicy,
  RetentionPolicy,
  StorageType,
  type StreamConfig,
  type StreamInfo,
} from "@nats-io/jetstream";
import { ContractBusError, UsageError } from "../../../api/errors.ts";
import type { Subjects } from "../../../api/subjects.ts";
import { DamageError, isJetStreamError, unless } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { checkServerOf } from "../connection/server-version.ts";
import { checkNoStreamElsewhere, checkOneStream } from "./domains.ts";

/** Each subscription is a consumer, and nats-server 2.15 allows only 1,000 on a stream that sets no limit. */
const MAX_CONSUMERS = 100_000;

/**
 * The wait before a deleted stream or bucket is made again. nats-server says that one is missing before it has finished
 * deleting it, and one that is made meanwhile can lose every write, or refuse them all.
 */
export const DELETION_MS = 250;

export interface StorageSettings {
  /** This and `storage` apply only when the bus creates the stream or the lease bucket. */
  readonly replicas: number;
  readonly storage: "file" | "memory";
  /** The stream's `max_bytes`. Without it, the stream keeps the limit that it has. */
  readonly maxBytes?: number | undefined;
}

export function storageType({ storage }: StorageSettings): StorageType {
  return storage === "memory" ? StorageType.Memory : StorageType.File;
}

/** Creates the stream if it is absent. Throws a UsageError if the server, or a stream of that name, does not fit. */
export async function ensureStream(link: Link, settings: StorageSettings): Promise<StreamInfo> {
  checkServerOf(link, settings.replicas);
  const info = (await findStream(link)) ?? (await createStream(link, settings));
  await checkStream(link, info, settings);
  const { maxBytes = info.config.max_bytes } = settings;
  if (maxBytes === info.config.max_bytes) return info;
  const { streams } = await link.manager;
  return streams.update(info.config.name, { max_bytes: maxBytes, discard: DiscardPolicy.New }).catch(rethrowUnfit);
}

/** Throws a UsageError if the bus cannot use this stream with these settings. */
export async function checkStream(link: Link, { config, state }: StreamInfo, settings: StorageSettings): Promise<void> {
  checkServerOf(link, config.num_replicas);
  const misfits = streamMisfits(config, link.subjects);
  if (misfits.length > 0) {
    throw new UsageError(
      `the stream ${config.name} exists but does not fit: ${misfits.join("; ")}. ` +
        "Correct or delete it, or choose another name with --bus",
    );
  }
  // The server would make room by dropping records.
  if (settings.maxBytes !== undefined && settings.maxBytes < state.bytes && settings.maxBytes !== config.max_bytes) {
    throw new UsageError(`the stream ${config.name} already holds ${state.bytes} bytes: raise --stream-max-bytes`);
  }
  await checkOneStream(link);
}

/** Names each setting that the existing stream does not meet, and that the bus will not change on it. */
export function unappliedSettings(config: StreamConfig, { replicas, storage }: StorageSettings): string[] {
  return [
    replicas > config.num_replicas &&
      `--stream-replicas is ${replicas}, but the stream exists with ${config.num_replicas}: ` +
        "change it and the lease bucket with `nats stream edit`",
    storage === "memory" &&
      config.storage !== StorageType.Memory &&
      "--stream-storage is memory, but the stream exists on disk: delete it, and the bus makes it again",
  ].filter((remark) => remark !== false);
}

export async function findStream(link: Link): Promise<StreamInfo | undefined> {
  try {
    return await (await link.manager).streams.info(link.subjects.stream);
  } catch (error) {
    if (isJetStreamError(error, "no-stream")) return undefined;
    if (isJetStreamError(error, "not-enabled")) throw new UsageError("this NATS account has no JetStream: enable it");
    throw error;
  }
}

async function createStream(link: Link, settings: StorageSettings): Promise<StreamInfo> {
  const { stream, allState, epoch } = link.subjects;
  const { streams } = await link.manager;
  await checkNoStreamElsewhere(link);
  const config = {
    name: stream,
    description: "The latest state of each contractbus record. Rebuilt from Kubernetes if lost.",
    subjects: [allState, epoch],
    max_msgs_per_subject: 1,
    max_bytes: settings.maxBytes ?? -1,
    // A full stream must refuse writes rather than drop live records.
    discard: DiscardPolicy.New,
    storage: storageType(settings),
    num_replicas: settings.replicas,
  };
  try {
    // An account with a lower limit refuses this one, and the account's limit then applies.
    const roomy = await unless("too-many-consumers", streams.add({ ...config, max_consumers: MAX_CONSUMERS }));
    return roomy ?? (await streams.add(config));
  } catch (error) {
    if (!isJetStreamError(error, "subjects-taken")) rethrowUnfit(error);
    throw new UsageError(
      `another stream holds the subjects of ${stream}: delete it, or choose another name with --bus`,
    );
  }
}

function rethrowUnfit(error: unknown): never {
  throw isJetStreamError(error, "unfit-settings") ? new UsageError(natsProblem(error)) : error;
}

/** The account's limits for this stream. Undefined if they cannot be read, since the bus works without that permission. */
export async function accountLimits(link: Link, config: StreamConfig): Promise<AccountLimits | undefined> {
  const account = await (await link.manager).getAccountInfo().catch(() => undefined);
  return (account?.tiers?.[config.num_replicas > 1 ? "R3" : "R1"] ?? account)?.limits;
}

/** How many consumers the stream may have. Undefined if neither the stream nor the account sets a limit. */
export async function consumerLimit(link: Link, config: StreamConfig): Promise<number | undefined> {
  const ofAccount = (await accountLimits(link, config))?.max_consumers ?? -1;
  const limits = [config.max_consumers, ofAccount].filter((limit) => limit > 0);
  return limits.length > 0 ? Math.min(...limits) : undefined;
}

/** Each way in which a stream's settings would lose records or break the bus's requests. */
function streamMisfits(config: StreamConfig, { allState, epoch }: Subjects): string[] {
  const hasLimit = config.max_bytes > 0 || config.max_msgs > 0;
  const rules: [fits: boolean, need: string][] = [
    [
      String(config.subjects?.toSorted()) === String([epoch, allState]),
      `its subjects must be ${allState} and ${epoch}`,
    ],
    [config.max_msgs_per_subject === 1, "max_msgs_per_subject must be 1"],
    [config.retention === RetentionPolicy.Limits, "retention must be limits"],
    [!config.max_age, "max_age must be unlimited"],
    [!hasLimit || config.discard === DiscardPolicy.New, "with a size limit, discard must be new"],
    [!config.discard_new_per_subject, "discard_new_per_subject must be off"],
    [!config.sealed && !config.deny_delete, "it must allow messages to be deleted"],
    [!config.no_ack, "it must acknowledge writes"],
    [!config.subject_transform, "it must have no subject_transform"],
    [!config.mirror && !config.sources?.length, "it must not mirror or source another stream"],
  ];
  return rules.filter(([fits]) => !fits).map(([, need]) => need);
}

/** Throws if the stream is absent. It is for commands that have nothing to work on without the stream. */
export async function requireStream(link: Link): Promise<StreamInfo> {
  const info = await findStream(link);
  if (info) return info;
  throw new ContractBusError(
    `there is no stream ${link.subjects.stream}: start \`contractbus serve\`, or check --bus, and --js-domain behind a leaf node`,
  );
}

/** Resolves with 0 if no message matches. The stream's leader answers, whereas a consumer may read a replica that lags. */
export async function lastSequence(link: Link, filter: string): Promise<number> {
  const message = await (await link.manager).streams.getMessage(link.subjects.stream, { last_by_subj: filter });
  return message?.seq ?? 0;
}

export async function readEpoch(link: Link): Promise<{ epoch: string; sequence: number } | undefined> {
  const { stream, epoch } = link.subjects;
  const message = await (await link.manager).streams.getMessage(stream, { last_by_subj: epoch });
  return message ? { epoch: message.string(), sequence: message.seq } : undefined;
}

/** Resolves with the stream's epoch. First writes a new epoch if the stream has none, or one of `retired`. */
export async function ensureEpoch(link: Link, retired: readonly string[] = []): Promise<string> {
  const stored = await readEpoch(link);
  if (stored && !retired.includes(stored.epoch) && /^[\w-]{1,64}$/.test(stored.epoch)) return stored.epoch;
  const epoch = randomUUID();
  try {
    await link.jetstream.publish(link.subjects.epoch, epoch, {
      expect: { lastSubjectSequence: stored?.sequence ?? 0 },
    });
    return epoch;
  } catch (error) {
    if (!isJetStreamError(error, "wrong-sequence")) throw error;
    const theirs = await readEpoch(link);
    if (theirs?.sequence === stored?.sequence) throw new DamageError("the stream refuses a new epoch for no reason");
    if (!theirs || retired.includes(theirs.epoch)) throw error;
    return theirs.epoch;
  }
}
