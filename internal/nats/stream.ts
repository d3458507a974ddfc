import { randomUUID } from "node:crypto";
import { DiscardPolicy, RetentionPolicy, StorageType, type StreamConfig, type StreamInfo } from "@nats-io/jetstream";
import { UsageError } from "../../api/errors.ts";
import type { Subjects } from "../../api/subjects.ts";
import { isJetStreamError, unless } from "./jetstream-errors.ts";
import type { Link } from "./link.ts";
import { checkServer } from "./server-version.ts";

/** Each subscription is a consumer, and nats-server 2.15 allows a stream that names no limit only 1,000. */
const MAX_CONSUMERS = 100_000;

/** Used only where the bus creates the stream or the lease bucket. */
export interface StorageSettings {
  readonly replicas: number;
  readonly storage: "file" | "memory";
  /** The stream's `max_bytes`. */
  readonly maxBytes?: number | undefined;
}

export function storageType({ storage }: StorageSettings): StorageType {
  return storage === "memory" ? StorageType.Memory : StorageType.File;
}

/** Creates the stream if it is absent. Throws a UsageError if the server, or a stream of that name, does not fit. */
export async function ensureStream(link: Link, settings: StorageSettings): Promise<StreamInfo> {
  const { subjects } = link;
  checkServer(link.connection.info, settings.replicas);
  const info = (await findStream(link)) ?? (await createStream(link, settings));
  checkServer(link.connection.info, info.config.num_replicas);
  const misfits = streamMisfits(info.config, subjects);
  if (misfits.length === 0) return info;
  throw new UsageError(
    `the stream ${subjects.stream} exists but does not fit: ${misfits.join("; ")}. ` +
      "Correct or delete it, or choose another name with --bus",
  );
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
  const config = {
    name: stream,
    description: "The latest state of each contractbus record. Rebuilt from Kubernetes if lost.",
    subjects: [allState, epoch],
    max_msgs_per_subject: 1,
    // If a limit is set later, a full stream must refuse writes rather than drop live records.
    discard: DiscardPolicy.New,
    storage: storageType(settings),
    num_replicas: settings.replicas,
  };
  try {
    // An account with a lower limit refuses ours, and its own then applies.
    const roomy = await unless("too-many-consumers", streams.add({ ...config, max_consumers: MAX_CONSUMERS }));
    return roomy ?? (await streams.add(config));
  } catch (error) {
    if (!isJetStreamError(error, "subjects-taken")) throw error;
    throw new UsageError(
      `another stream holds the subjects of ${stream}: delete it, or choose another name with --bus`,
    );
  }
}

/** Each way in which a stream's settings would lose records or break the bus's requests. */
export function streamMisfits(config: StreamConfig, { allState, epoch }: Subjects): string[] {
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
    [!config.mirror && !config.sources?.length, "it must not mirror or source another stream"],
  ];
  return rules.filter(([fits]) => !fits).map(([, need]) => need);
}

/** 0 if no message matches. The stream's leader answers, whereas a consumer may read a replica that lags. */
export async function lastSequence(link: Link, filter: string): Promise<number> {
  const message = await (await link.manager).streams.getMessage(link.subjects.stream, { last_by_subj: filter });
  return message?.seq ?? 0;
}

export async function readEpoch(link: Link): Promise<{ epoch: string; sequence: number } | undefined> {
  const { stream, epoch } = link.subjects;
  const message = await (await link.manager).streams.getMessage(stream, { last_by_subj: epoch });
  return message ? { epoch: message.string(), sequence: message.seq } : undefined;
}

/** The stream's epoch: a new one if it has none, or if it still has the one that was found untrustworthy. */
export async function ensureEpoch(link: Link, distrusted?: string): Promise<string> {
  const stored = await readEpoch(link);
  if (stored && stored.epoch !== distrusted && /^[\w-]{1,64}$/.test(stored.epoch)) return stored.epoch;
  const epoch = randomUUID();
  try {
    await link.jetstream.publish(link.subjects.epoch, epoch, {
      expect: { lastSubjectSequence: stored?.sequence ?? 0 },
    });
    return epoch;
  } catch (error) {
    const theirs = isJetStreamError(error, "wrong-sequence") ? await readEpoch(link) : undefined;
    if (!theirs || theirs.epoch === distrusted) throw error;
    return theirs.epoch;
  }
}
