// A group's metadata is JSON in its consumer's description, since consumers on nats-server 2.9 have no metadata field.
import type { ConsumerInfo } from "@nats-io/jetstream";
import { z } from "zod";
import { readJson } from "../../../api/check.ts";
import { ContractBusError } from "../../../api/errors.ts";
import { topicSchema } from "../../../api/topics.ts";
import { rosterSchema } from "../../runtime/work/roster.ts";
import { unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";

const metadataSchema = z.object({
  group: z.string(),
  /** A name or a glob. */
  workspace: z.string(),
  topic: topicSchema,
  /** The start of the group's `labels`, `fields` and `shard`, for people to read. */
  selectors: z.string().optional(),
  /** For a group on a glob: the source whose leader reads this consumer, and skips the other sources' messages. */
  source: z.string().optional(),
  /** The epoch of the stream that the consumer follows, once a leader has given it. */
  epoch: z.string().optional(),
  /** How often the consumer has been made again. */
  replays: z.int(),
  /** A gone message was swept before the group had received it. */
  lapsed: z.boolean().optional(),
  members: rosterSchema.optional(),
});
export type GroupMetadata = z.infer<typeof metadataSchema>;

/** By consumer: the end of the last update that this process has begun. */
const updates = new Map<string, Promise<unknown>>();

/** Undefined for a consumer that is not a group's. */
export function metadataOf({ config }: ConsumerInfo): GroupMetadata | undefined {
  return readJson(metadataSchema, config.description);
}

/** JetStream has no compare-and-set for this, so updates wait for one another and each reads the latest first. */
export async function updateMetadata(
  link: Link,
  { stream_name: stream, name }: ConsumerInfo,
  change: Partial<GroupMetadata>,
): Promise<void> {
  async function update(): Promise<void> {
    const { consumers } = await link.manager;
    const latest = metadataOf(await consumers.info(stream, name));
    if (!latest) throw new ContractBusError("the consumer is no longer a group's");
    await consumers.update(stream, name, { description: JSON.stringify({ ...latest, ...change }) });
  }
  const updated = (updates.get(name) ?? Promise.resolve()).then(update, update);
  updates.set(name, updated);
  await updated.finally(() => updates.get(name) === updated && updates.delete(name));
}

/** Records that the group will never get a gone message, so that it is told of that and replayed. */
export async function lapseGroup(link: Link, info: ConsumerInfo): Promise<void> {
  const metadata = metadataOf(info);
  if (metadata && !metadata.lapsed) await unless("no-consumer", updateMetadata(link, info, { lapsed: true }));
}
