// What each option may be. `createBus` checks its options by these rules, and the command line checks its settings
// by them once it has read their text. No message quotes a value that could be a secret.
import { z } from "zod";
import { messageOf } from "../../../api/errors.ts";
import { BUS_NAME, isWorkspaceName } from "../../../api/subjects.ts";
import { TOPIC_NAMES } from "../../../api/topics.ts";
import type { NatsOptions } from "../../../internal/nats/connection-options.ts";
import type { Logger } from "../../../internal/runtime/telemetry.ts";
import { contractFilter } from "../../../internal/topics/contract-fields.ts";
import type { BusOptions, SourceOptions } from "../options.ts";
import { DAY, formatDuration, SECOND } from "./durations.ts";
import { didYouMean } from "./nearest.ts";

type Rules<Options> = { readonly [Name in keyof Options]-?: z.ZodType<Options[Name]> };

export const text = z.string("must be text").min(1, "must not be empty");
export const yesOrNo = z.boolean("must be true or false");

export function oneOf<const Name extends string>(names: readonly Name[]): z.ZodType<Name> {
  const all = `choose from ${names.join(", ")}`;
  return z.enum(names, {
    error: ({ input }) =>
      typeof input === "string"
        ? `cannot be ${quoteName(input)}: ${didYouMean(input, names, all)}`
        : `is wrong: ${all}`,
  });
}

/** A mapping with these keys, all optional. An unknown key is named, with the nearest right one. */
export function mapping<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<Partial<z.infer<z.ZodObject<Shape>>>> {
  const keys = Object.keys(shape);
  const error: z.core.$ZodErrorMap = (issue) =>
    issue.code === "unrecognized_keys" ? unknownKey(issue.keys[0] ?? "", keys) : "must be a mapping of keys to values";
  return z.strictObject(shape, { error }).partial() as z.ZodType<Partial<z.infer<z.ZodObject<Shape>>>>;
}

export function unknownKey(key: string, keys: readonly string[]): string {
  const otherwise = keys.length > 10 ? "docs/settings.md lists them all" : `the keys are ${keys.join(", ")}`;
  return `has the unknown key ${quoteName(key)}: ${didYouMean(key.split(/[:=]/)[0] ?? "", keys, otherwise)}`;
}

/** Stops at a `:` or `=`, since a slip of the hand can make a secret part of a name. */
function quoteName(name: string): string {
  return JSON.stringify(name.replace(/([:=]).+/s, "$1…").slice(0, 64));
}

function listOf<Item>(item: z.ZodType<Item>): z.ZodArray<z.ZodType<Item>> {
  return z.array(item, "must be a list");
}

function whole(least: number, most: number): z.ZodType<number> {
  const message = `must be a whole number from ${least} to ${most}`;
  return z.int(message).min(least, message).max(most, message);
}

export function milliseconds(least: number, most: number): z.ZodType<number> {
  const message = `must be from ${formatDuration(least)} to ${formatDuration(most)}`;
  return z.number("must be a number of milliseconds").min(least, message).max(most, message);
}

/** Unlike a union, reports what is wrong in the terms of the form that was meant. */
function either<A, B>(
  isFirst: (value: unknown) => boolean,
  first: z.ZodType<A>,
  second: z.ZodType<B>,
): z.ZodType<A | B> {
  return z.custom<A | B>().superRefine((value, context) => {
    const { error } = (isFirst(value) ? first : second).safeParse(value);
    for (const { message, path } of error?.issues ?? []) context.addIssue({ code: "custom", message, path });
  });
}

const isFunction = (value: unknown): boolean => typeof value === "function";
const port = whole(1, 65_535);
const workspacePart = text.refine(isWorkspaceName, "is too long for a subject");

const namespaces = listOf(
  text.regex(
    /^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/,
    "must be a namespace's name: lower-case letters, digits and hyphens",
  ),
);

const contractFields = listOf(text).superRefine((fields, context) => {
  try {
    contractFilter(fields);
  } catch (error) {
    context.addIssue({ code: "custom", message: `is wrong: ${messageOf(error)}` });
  }
});

export const TLS_RULES = { caFile: text, certFile: text, keyFile: text };

export const NATS_RULES = {
  servers: either(Array.isArray, listOf(text).min(1, "must name a server"), text),
  bus: text.regex(BUS_NAME, "must be a lower-case letter, then up to 31 lower-case letters, digits or hyphens"),
  creds: text,
  nkey: text,
  token: text,
  user: text,
  password: text,
  tls: either((value) => typeof value === "object", mapping(TLS_RULES), yesOrNo),
  inboxPrefix: text.regex(/^_INBOX(\.[\w:/%-]+)*$/, "must be _INBOX or a subject under it, such as _INBOX.team-a"),
  groupKey: text,
} satisfies Rules<NatsOptions>;

export const SOURCE_RULES = {
  kubeconfig: text,
  context: text,
  alias: workspacePart,
  kcpExport: text,
  namespaces,
} satisfies Rules<SourceOptions>;

export const OPTION_RULES = {
  kubeconfig: SOURCE_RULES.kubeconfig,
  kcpExport: SOURCE_RULES.kcpExport,
  namespaces,
  contexts: listOf(text),
  allContexts: yesOrNo,
  clusterName: workspacePart,
  sources: listOf(mapping(SOURCE_RULES)),
  workspaces: either(isFunction, z.custom<(workspace: string) => boolean>(), listOf(workspacePart)),
  topics: listOf(oneOf(TOPIC_NAMES)).min(1, "must name a topic"),
  contractFields: either((value) => value === "all", z.literal("all"), contractFields),
  watchTimeoutMs: milliseconds(SECOND, DAY),
  relistIntervalMs: milliseconds(100, 7 * DAY),
  nats: mapping(NATS_RULES),
  allowWrites: yesOrNo,
  leaseTtlMs: milliseconds(500, DAY),
  goneTtlMs: milliseconds(100, 365 * DAY),
  streamReplicas: whole(1, 5),
  streamStorage: oneOf(["file", "memory"]),
  workersMode: oneOf(["pod", "container"]),
  workersSelector: text,
  enginesIntervalMs: milliseconds(10, DAY),
  vllmSelector: text,
  vllmZmqPortName: text,
  mooncakeSelector: text,
  mooncakeHttpPortName: text,
  mooncakeRpcPortName: text,
  mooncakeHttpPort: port,
  mooncakeRpcPort: port,
  cacheSnapshotUrls: listOf(text),
  cacheIntervalMs: milliseconds(10, DAY),
  cacheTokenFile: text,
  logger: z.custom<Logger>((value) => isFunction(Object(value).child), "must be a pino logger"),
} satisfies Rules<BusOptions>;

/** `sources[1].alias`, say. */
export function pathText(path: readonly PropertyKey[]): string {
  return z.core.toDotPath(path);
}
