import type { ConsumerInfo } from "@nats-io/jetstream";
import { MAX_GLOB_MATCHES } from "../../../api/status.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Selector } from "../../runtime/feed.ts";
import { isJetStreamError, unless } from "../connection/jetstream-errors.ts";
import { type Link, permissionViolation } from "../connection/link.ts";
import { listConsumers, workspaceOf } from "../stream/consumer-list.ts";
import type { LeaderStatuses } from "../subscribe/status-feed.ts";
import { type Checked, GroupConsumer, ID_LENGTH, metadataOf } from "./consumer.ts";
import { lapseGroup } from "./keeper.ts";

/** No leader names a workspace that has no message left, so only the list shows a consumer that was restored for it. */
const LIST_INTERVAL_MS = 300_000;

/**
 * A group's consumers, for one member. A consumer has one filter, and a filter cannot express a glob. So a group on a
 * glob has a consumer for each matching workspace, unless it has the wide consumer, whose filter matches every workspace.
 * Once the wide consumer exists, every member changes to it for good, since a member of release 0.1.0 knows no other.
 */
export class ConsumerSet {
  readonly #link: Link;
  readonly #consumerOf: (workspace?: string) => GroupConsumer;
  /** The wide consumer. For a group of one workspace, it is that workspace's. */
  readonly #wide: GroupConsumer;
  readonly #byWorkspace = new Map<string, GroupConsumer>();
  #glob: string | undefined;
  #nextListAt = 0;
  /** The most replays among the listed consumers. A new consumer starts there, so that it does not look left behind. */
  #listedReplays = 0;
  /** Stays set until `ensure` has resolved with it, so that a failure halfway does not hide a replay. */
  #isReplayed = false;

  constructor(link: Link, group: string, selector: Selector, groupKey?: string) {
    const { workspace } = selector;
    this.#link = link;
    this.#consumerOf = (match) => new GroupConsumer(link, group, selector, groupKey, match);
    this.#wide = this.#consumerOf();
    this.#glob = workspace instanceof Glob && !/^\*{2,}$/.test(workspace.pattern) ? workspace.pattern : undefined;
  }

  /** The glob whose matches `ensure` needs from the leaders. Undefined if the group has a single consumer. */
  get glob(): string | undefined {
    return this.#glob;
  }

  /** Does for each consumer what `GroupConsumer.ensure` does. If one starts over, all do, so that a replay is whole. */
  async ensure(
    leaders: LeaderStatuses,
    stopPulling: () => void,
  ): Promise<{ infos: Map<GroupConsumer, ConsumerInfo>; isReplayed: boolean }> {
    const epochs = new Set([...leaders.values()].flatMap((leader) => (leader.synced ? leader.epoch : [])));
    const epoch = epochs.size === 1 ? [...epochs][0] : undefined;
    if (this.#glob !== undefined && !(await this.#discover(leaders))) this.#glob = undefined;
    const infos =
      (this.#glob === undefined ? undefined : await this.#ensureEach(epoch, stopPulling)) ??
      (await this.#ensureWide(epoch, stopPulling));
    const isReplayed = this.#isReplayed;
    this.#isReplayed = false;
    return { infos, isReplayed };
  }

  /** Learns of further workspaces. Resolves with whether the group can go on with a consumer for each. */
  async #discover(leaders: LeaderStatuses): Promise<boolean> {
    const hasWide = (await this.#wide.find()) !== undefined;
    if (performance.now() >= this.#nextListAt && !(await this.#list())) return false;
    const named = [...leaders.values()].flatMap(({ matches }) => matches ?? []);
    const all = new Set([...this.#byWorkspace.keys(), ...named]);
    const cannotTell = [...leaders.values()].some(({ synced, matches }) => synced && !matches);
    if (hasWide || cannotTell || all.size > MAX_GLOB_MATCHES) return false;
    for (const workspace of named) this.#add(workspace);
    return true;
  }

  /** Adds the workspaces for which the group has a consumer already. Resolves with false if this user may not list. */
  async #list(): Promise<boolean> {
    try {
      const id = this.#wide.name.slice(0, ID_LENGTH);
      for (const info of (await listConsumers(this.#link)).consumers) {
        const workspace = info.name.startsWith(id) ? workspaceOf(this.#link, info) : undefined;
        if (workspace === undefined || this.#consumerOf(workspace).name !== info.name) continue;
        this.#add(workspace);
        this.#listedReplays = Math.max(this.#listedReplays, metadataOf(info)?.replays ?? 0);
      }
      this.#nextListAt = performance.now() + LIST_INTERVAL_MS;
      return true;
    } catch (error) {
      if (permissionViolation(error)) return false;
      throw error;
    }
  }

  #add(workspace: string): void {
    if (!this.#byWorkspace.has(workspace)) this.#byWorkspace.set(workspace, this.#consumerOf(workspace));
  }

  /** Resolves with undefined if JetStream has no room for so many consumers. */
  async #ensureEach(
    epoch: string | undefined,
    stopPulling: () => void,
  ): Promise<Map<GroupConsumer, ConsumerInfo> | undefined> {
    const all = [...this.#byWorkspace.values()];
    const infos = new Map<GroupConsumer, ConsumerInfo>();
    const latest = (): number => Math.max(this.#listedReplays, ...all.map(({ replays }) => replays));
    // If a check fails, `ensure` below repeats it and reports the error.
    const checks = all.map((consumer) => consumer.check(epoch, latest()).catch(() => undefined));
    for (const [index, consumer] of all.entries()) {
      const checked = await checks[index];
      if (checked) infos.set(consumer, this.#note(checked));
    }
    const isDue = (consumer: GroupConsumer): boolean => !infos.has(consumer) || consumer.replays < latest();
    try {
      // The server scans the stream for each new consumer, so they are made one at a time.
      for (let next = all.find(isDue); next; next = all.find(isDue))
        infos.set(next, this.#note(await next.ensure(epoch, stopPulling, latest())));
      return infos;
    } catch (error) {
      if (!isJetStreamError(error, "too-many-consumers")) throw error;
      this.#glob = undefined;
      return undefined;
    }
  }

  /** The wide consumer begins at the start of the stream, so it gets each gone that the others had yet to get. */
  async #ensureWide(epoch: string | undefined, stopPulling: () => void): Promise<Map<GroupConsumer, ConsumerInfo>> {
    const found = await Promise.all(Array.from(this.#byWorkspace.values(), (consumer) => consumer.find()));
    const others = found.filter((info) => info !== undefined);
    if (this.#byWorkspace.size > 0) stopPulling();
    if (others.length > 0 || [...this.#byWorkspace.values()].some(({ replays }) => replays >= 0))
      this.#isReplayed = true;
    const wide = others.some((info) => metadataOf(info)?.lapsed) ? await this.#wide.find() : undefined;
    if (wide) await lapseGroup(this.#link, wide);
    const checked = await this.#wide.ensure(epoch, stopPulling).catch(async (error: unknown) => {
      if (!isJetStreamError(error, "too-many-consumers") || others.length === 0) throw error;
      await this.#remove(others);
      return this.#wide.ensure(epoch, stopPulling);
    });
    const info = this.#note(checked);
    await this.#remove(others);
    this.#byWorkspace.clear();
    return new Map([[this.#wide, info]]);
  }

  #note({ info, isReplayed }: Checked): ConsumerInfo {
    if (isReplayed) this.#isReplayed = true;
    return info;
  }

  async #remove(infos: readonly ConsumerInfo[]): Promise<void> {
    const { consumers } = await this.#link.manager;
    for (const { stream_name, name } of infos) await unless("no-consumer", consumers.delete(stream_name, name));
  }
}
