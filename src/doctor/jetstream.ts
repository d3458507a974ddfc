// Checks what JetStream lets the bus and its subscribers do. Most of its limits cannot be read, so they are tried.

import type { StreamInfo } from "@nats-io/jetstream";
import { ContractBusError } from "../../api/errors.ts";
import { allTopicsOf } from "../../api/topics.ts";
import { askReport } from "../../internal/nats/connection/ask-leader.ts";
import type { Link } from "../../internal/nats/connection/link.ts";
import { LeaseBucket } from "../../internal/nats/election/lease-bucket.ts";
import { checkNoStreamElsewhere } from "../../internal/nats/stream/domains.ts";
import {
  checkStream,
  consumerLimit,
  type StorageSettings,
  unappliedSettings,
} from "../../internal/nats/stream/stream.ts";
import { Tail } from "../../internal/nats/stream/tail.ts";
import type { Findings } from "./findings.ts";
import { findBucket, tryStorage } from "./storage.ts";

/** nats-server 2.15 allows this many consumers on a stream that sets no limit. */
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
    const untried = "could not be tried: give this user today's `contractbus permissions --serve`";
    findings.add(isTried ? "ok" : "warning", "storage", isTried ? "takes a write" : untried);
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

/** The bus needs no permission to list streams by subject, so a refusal of that request is ignored. */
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

/** Asks the running leaders, since JetStream may refuse their writes although it took the small trial write. */
async function checkLeaders(link: Link): Promise<void> {
  const sources = await new LeaseBucket(link).list();
  for (const report of await Promise.all(sources.map(({ source }) => askReport(link, source)))) {
    const { detail } =
      (report ? allTopicsOf(report) : []).find(({ state, detail }) => state === "repairing" && detail) ?? {};
    if (detail) throw new ContractBusError(`${report?.leader} cannot use the stream: ${detail}`);
  }
}

/** Reads through a new consumer, as a subscriber does. */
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
