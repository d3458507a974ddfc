// The flags and the connection that `watch` and `get` share.

import type { Command } from "commander";
import { z } from "zod";
import { messageOf, UsageError } from "../../api/errors.ts";
import { checkWorkspaceName } from "../../api/subjects.ts";
import type { AnyTopic } from "../../api/topics.ts";
import { isGlob } from "../../api/workspaces.ts";
import type { TopicReader, WatchOptions } from "../../internal/reader/topic-reader.ts";
import { Filter } from "../../internal/runtime/filter.ts";
import { connectToGateway, connectToNats } from "../client/connect.ts";
import { readFlags } from "../settings/read.ts";
import { type Settings, setting } from "../settings/schema.ts";
import { type UnknownWorkspace, unknownWorkspaceText } from "../tables/explanation.ts";
import { addFlags, addNatsFlags, JSON_FLAG, natsOptions, TOPIC_FLAG } from "./flags.ts";
import { GATEWAY_FLAG, gatewayOptions } from "./gateway-flag.ts";
import { createLogger } from "./output/log.ts";
import { warn } from "./output/terminal.ts";
import { checkTopic, otherTopicsText } from "./unknown-topic.ts";
import { askIfUnknown } from "./unknown-workspace.ts";

const READING_FLAGS = {
  ...TOPIC_FLAG,
  contract: setting(z.string(), "word NAME", "only the events of this contract"),
  selector: {
    ...setting(z.string(), "selector LABELS", "only the records with these labels: tier=gold,env in (prod,stage)"),
    short: "-l",
  },
  fieldSelector: setting(z.string(), "selector FIELDS", "only those with these fields: event.spec.direction=inbound"),
  shard: setting(z.string(), "word I/N", "only one of N disjoint shares, counted from 0: 2/5"),
  ...JSON_FLAG,
};

const FILTER_FLAGS = { labels: "--selector", fields: "--field-selector", shard: "--shard" };

export interface Reading {
  readonly reader: TopicReader<AnyTopic>;
  readonly topic: string;
  readonly filters: Omit<WatchOptions, "signal">;
  readonly json: boolean;
  /** Whether a glob was given, so that each row must name its workspace. */
  readonly workspaces: boolean;
  /** Call this if no record was found. It warns if the bus knows no such workspace, and returns the reason. */
  warnIfUnknown(): Promise<UnknownWorkspace | undefined>;
  /** Call this if the topic is not served. It says which topics are, if that helps. */
  otherTopics(): Promise<string | undefined>;
}

export function addReadingFlags(command: Command, more: Settings = {}): Command {
  command.argument("<WORKSPACE>", "a name, or a glob in quotes: * stops at : and /, and ** does not");
  return addNatsFlags(addFlags(command, { ...READING_FLAGS, ...more, ...GATEWAY_FLAG }));
}

/** Connects, runs `use`, and disconnects. */
export async function whileReading(command: Command, use: (reading: Reading) => Promise<void>): Promise<void> {
  const {
    topic = "events",
    contract,
    json = false,
    selector,
    fieldSelector,
    shard,
  } = readFlags(READING_FLAGS, command.opts());
  if (contract !== undefined && topic !== "events") throw new UsageError("--contract goes with --topic events only");
  // Parsed here too, so that a refusal names the flag and needs no server.
  const filter = Filter.parse(topic, { labels: selector, fields: fieldSelector, shard }, FILTER_FLAGS);
  const name = checkWorkspaceName(command.args[0] ?? "");
  const workspaces = isGlob(name);
  const [gateway, logger] = [gatewayOptions(command), createLogger("warn", "text")];
  const { bus, transport } = await (gateway
    ? connectToGateway({ ...gateway, logger })
    : connectToNats({ ...natsOptions(command), logger }));
  const warnIfUnknown = async (): Promise<UnknownWorkspace | undefined> => {
    if (workspaces) return undefined;
    const cause = await askIfUnknown(transport, name, topic).catch((error) => {
      warn(`cannot tell whether the workspace exists: ${messageOf(error)}`);
      return undefined;
    });
    if (cause) warn(unknownWorkspaceText(name, cause));
    return cause;
  };
  try {
    const where = workspaces ? bus.workspaces(name) : bus.workspace(name);
    await checkTopic(topic, where.topics);
    const reader = where.topic(topic) as TopicReader<AnyTopic>;
    const otherTopics = (): Promise<string | undefined> => otherTopicsText(topic, where.topics);
    const filters = { contract, ...filter?.options };
    await use({ reader, topic, filters, json, workspaces, warnIfUnknown, otherTopics });
  } finally {
    await bus.close();
  }
}
