import { AckPolicy, type ConsumerInfo } from "@nats-io/jetstream";
import { z } from "zod";
import { ContractBusError } from "../../../api/errors.ts";
import { isJetStreamError, unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";

/** Each page repeats this many names of the page before. */
const OVERLAP = 32;
const MAX_STEPS_BACK = 20;

export const UNANSWERED_ADVICE =
  "some consumers do not answer: bring their NATS node back, or remove it from the cluster";

const pageSchema = z.object({
  limit: z.number(),
  consumers: z.array(z.looseObject({ name: z.string() }).nullable()).nullish(),
  missing: z.array(z.string()).nullish(),
});

type ByName = Map<string, ConsumerInfo | undefined>;

export interface ConsumerList {
  readonly consumers: readonly ConsumerInfo[];
  /** The names of consumers that exist, but whose node of the cluster gave no answer. */
  readonly unanswered: readonly string[];
}

/**
 * Lists every consumer that existed throughout the call. The server sorts them by name and pages by offset, so each deletion
 * shifts the later pages. A page therefore counts only if it shares a name with the pages before it.
 */
export async function listConsumers(link: Link): Promise<ConsumerList> {
  const found: ByName = new Map();
  let offset = 0;
  let stepsBack = 0;
  while (true) {
    const { page, limit } = await readPage(link, offset);
    if (offset > 0 && ![...page.keys()].some((name) => found.has(name))) {
      if (++stepsBack > MAX_STEPS_BACK) throw new ContractBusError("consumers come and go too fast to be listed");
      offset = Math.max(0, offset - (limit - OVERLAP));
      continue;
    }
    for (const [name, info] of page) found.set(name, info);
    if (page.size < limit) return askUnanswered(link, found);
    offset += limit - OVERLAP;
  }
}

export function isGroup({ config }: ConsumerInfo): boolean {
  return config.ack_policy !== AckPolicy.None;
}

/** The one workspace that the consumer's filter names. Undefined if it reads all of them. */
export function workspaceOf({ subjects }: Link, { config }: ConsumerInfo): string | undefined {
  return subjects.addressee(config.filter_subject ?? "");
}

/** Deletes the consumer of the newest plain subscriber, if there is one. That subscriber replays once there is room. */
export async function evictNewestSubscriber(link: Link): Promise<void> {
  const { stream, allState, epoch } = link.subjects;
  const [newest] = (await listConsumers(link)).consumers
    .filter((consumer) => !isGroup(consumer) && !consumer.config.durable_name)
    .filter(({ config }) => config.filter_subject !== allState && config.filter_subject !== epoch)
    .sort((one, other) => Date.parse(other.created) - Date.parse(one.created));
  if (newest) await unless("no-consumer", (await link.manager).consumers.delete(stream, newest.name));
}

/** The page's `total` is not used, since a cluster on nats-server 2.9 gives the size of the page there. */
async function readPage(link: Link, offset: number): Promise<{ page: ByName; limit: number }> {
  const reply = pageSchema.parse(await link.call(`CONSUMER.LIST.${link.subjects.stream}`, { offset }));
  const page: ByName = new Map();
  // A consumer on a dead node has an entry with no name, and its name is under `missing`.
  for (const info of reply.consumers ?? []) if (info?.name) page.set(info.name, info as unknown as ConsumerInfo);
  for (const name of reply.missing ?? []) page.set(name, undefined);
  return { page, limit: reply.limit };
}

/** A consumer that was deleted during the list gives no answer either. A request by name tells the two cases apart. */
async function askUnanswered(link: Link, found: ByName): Promise<ConsumerList> {
  const manager = await link.manager;
  const unanswered: string[] = [];
  const ask = (name: string): Promise<ConsumerInfo | undefined> =>
    manager.consumers.info(link.subjects.stream, name).catch((error: unknown) => {
      if (!isJetStreamError(error, "no-consumer")) unanswered.push(name);
      return undefined;
    });
  const infos = await Promise.all(Array.from(found, ([name, info]) => info ?? ask(name)));
  return { consumers: infos.filter((info) => info !== undefined), unanswered };
}
