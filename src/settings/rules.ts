// What each option may be. `createBus` checks its options by these rules, and the command line checks its settings
// by them once it has read their text.

import { z } from "zod";
import { messageOf } from "../../api/errors.ts";
import { isWorkspaceName } from "../../api/subjects.ts";
import { TOPIC_NAMES } from "../../api/topics.ts";
import { kubeconfigRule } from "../../internal/input/kubeconfig-option.ts";
import {
  either,
  listOf,
  logger,
  mapping,
  oneOf,
  type Rules,
  text,
  yesOrNo,
} from "../../internal/input/option-rules.ts";
import { NATS_RULES } from "../../internal/nats/connection/options.ts";
import { LabelSelector } from "../../internal/runtime/label-selector.ts";
import { contractFieldsRule } from "../../internal/topics/contracts/contract-fields.ts";
import { DAY, formatDuration, SECOND } from "./durations.ts";
import type { BusOptions, SourceOptions } from "./options.ts";
import { MIB } from "./sizes.ts";

function whole(least: number, most: number): z.ZodType<number> {
  const message = `must be a whole number from ${least} to ${most}`;
  return z.int(message).min(least, message).max(most, message);
}

export function milliseconds(least: number, most: number): z.ZodType<number> {
  const message = `must be from ${formatDuration(least)} to ${formatDuration(most)}`;
  return z.number("must be a number of milliseconds").min(least, message).max(most, message);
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

/** Has the code that will use a value try it, so that its refusal names the flag, variable or key. */
function triedBy<Value>(rule: z.ZodType<Value>, use: (value: Value) => unknown): z.ZodType<Value> {
  return rule.superRefine((value, context) => {
    try {
      use(value);
    } catch (error) {
      context.addIssue({ code: "custom", message: `is wrong: ${messageOf(error)}` });
    }
  });
}

const selector = triedBy(text, LabelSelector.parse);

export const SOURCE_RULES = {
  kubeconfig: kubeconfigRule,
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
  contractFields: contractFieldsRule,
  watchTimeoutMs: milliseconds(SECOND, DAY),
  relistIntervalMs: milliseconds(100, 7 * DAY),
  nats: mapping(NATS_RULES),
  allowWrites: yesOrNo,
  leaseTtlMs: milliseconds(500, DAY),
  goneTtlMs: milliseconds(100, 365 * DAY),
  streamReplicas: whole(1, 5),
  streamMaxBytes: z.int("must be a whole number of bytes, under 8 PiB").min(MIB, "must be at least 1 MiB"),
  streamStorage: oneOf(["file", "memory"]),
  workersMode: oneOf(["pod", "container"]),
  workersSelector: selector,
  enginesIntervalMs: milliseconds(10, DAY),
  vllmSelector: selector,
  vllmZmqPortName: text,
  mooncakeSelector: selector,
  mooncakeHttpPortName: text,
  mooncakeRpcPortName: text,
  mooncakeHttpPort: port,
  mooncakeRpcPort: port,
  cacheSnapshotUrls: listOf(text),
  cacheIntervalMs: milliseconds(10, DAY),
  cacheTokenFile: text,
  logger,
} satisfies Rules<BusOptions>;
