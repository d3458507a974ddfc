import type { ConsumerInfo } from "@nats-io/jetstream";
import { addUntil, eachInSlices, every, jitter } from "../../async/index.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { isJetStreamError, unless } from "../connection/jetstream-errors.ts";
import { type Link, natsProblem } from "../connection/link.ts";
import { listConsumers } from "../stream/consumer-list.ts";
import { readEpoch } from "../stream/stream.ts";
import { lapseGroup, metadataOf } from "./metadata.ts";

const CHECK_INTERVAL_MS = 10_000;

/** Restores the groups that were lost with the stream, as lapsed. A group with no member running could not notice the loss. */
export class GroupKeeper {
  readonly #link: Link;
  readonly #listeners = new Set<(groups: readonly ConsumerInfo[]) => void>();
  #known: { readonly epoch: string; readonly groups: readonly ConsumerInfo[] } | undefined;

  constructor(link: Link) {
    this.#link = link;
  }

  /** Calls `listener` with the latest list of groups, and then with each new one, until `signal` aborts. */
  onListed(listener: (groups: readonly ConsumerInfo[]) => void, signal: AbortSignal): void {
    addUntil(signal, this.#listeners, listener);
    if (this.#known) listener(this.#known.groups);
  }

  run(signal: AbortSignal): Promise<void> {
    const failureLog = new FailureLog(this.#link.log, "listing groups");
    const check = async (): Promise<void> => {
      try {
        if (this.#link.connected) await this.check();
        failureLog.clear();
      } catch (error) {
        if (!signal.aborted && !isJetStreamError(error, "no-stream")) failureLog.report(natsProblem(error));
      }
    };
    return every(() => jitter(CHECK_INTERVAL_MS), check, { signal });
  }

  async check(): Promise<void> {
    const link = this.#link;
    let groups = await this.#groups();
    // The epoch is read after the list, so that a new stream's list is never stored under the old epoch.
    const epoch = (await readEpoch(link))?.epoch;
    if (epoch === undefined) return;
    if (this.#known && this.#known.epoch !== epoch) {
      const present = new Map((await this.#groups()).map((info) => [info.name, info]));
      for (const known of this.#known.groups) {
        const found = present.get(known.name);
        if (!found) await this.#restore(known);
        else if (hidesLoss(found, known, epoch)) await lapseGroup(link, found);
      }
      groups = await this.#groups();
    }
    this.#known = { epoch, groups };
    for (const listener of this.#listeners) listener(groups);
  }

  /** A group that gives no answer has not been removed, so it stays as it was last seen. */
  async #groups(): Promise<ConsumerInfo[]> {
    const { consumers, unanswered } = await listConsumers(this.#link);
    const silent = new Set(unanswered);
    const groups = this.#known?.groups.filter(({ name }) => silent.has(name)) ?? [];
    await eachInSlices(consumers, (info) => {
      if (metadataOf(info)) groups.push(info);
    });
    return groups;
  }

  async #restore(info: ConsumerInfo): Promise<void> {
    const description = JSON.stringify({ ...metadataOf(info), lapsed: true });
    const { consumers } = await this.#link.manager;
    await unless("consumer-exists", consumers.add(info.stream_name, { ...info.config, description }));
  }
}

/** Whether the consumer shows no sign that the group lost its place, as when a new member has created it afresh. */
function hidesLoss(found: ConsumerInfo, known: ConsumerInfo, epoch: string): boolean {
  const [now, before] = [metadataOf(found), metadataOf(known)];
  return now !== undefined && before !== undefined && (now.epoch ?? epoch) === epoch && now.replays <= before.replays;
}
