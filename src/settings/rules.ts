// The rules that the entries of options.ts refer to.
import { z } from "zod";
import { isWorkspaceName } from "../../api/subjects.ts";
import { BUILT_IN_TOPICS } from "../../api/topics.ts";
import { either, listOf, oneOf, parsedBy, text } from "../../internal/input/option-rules.ts";
import { LabelSelector } from "../../internal/runtime/label-selector.ts";
import { formatDuration } from "./durations.ts";
import { MIB } from "./sizes.ts";

export function whole(least: number, most: number): z.ZodType<number> {
  const message = `must be a whole number from ${least} to ${most}`;
  return z.int(message).min(least, message).max(most, message);
}

export function milliseconds(least: number, most: number): z.ZodType<number> {
  const message = `must be from ${formatDuration(least)} to ${formatDuration(most)}`;
  return z.number("must be a number of milliseconds").min(least, message).max(most, message);
}

export const port = whole(1, 65_535);
export const streamBytes = z.int("must be a whole number of bytes, under 8 PiB").min(MIB, "must be at least 1 MiB");
export const quotaRecords = z.int("must be a whole number").min(1, "must be at least 1; leave it out for no quota");
export const quotaBytes = z
  .int("must be a whole number of bytes, under 8 PiB")
  .min(1024, "must be at least 1 KiB; give a unit, as in 100MiB, or leave it out for no quota");
export const topics = listOf(oneOf(BUILT_IN_TOPICS)).min(1, "must name a topic");
export const alias = text.refine(isWorkspaceName, "is too long for a subject");

const predicate = z.custom<(workspace: string) => boolean>();
export const workspaces = either((value) => typeof value === "function", predicate, listOf(alias));

export const namespaces = listOf(
  text.regex(
    /^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/,
    "must be a namespace's name: lower-case letters, digits and hyphens",
  ),
);

export const selector = parsedBy(LabelSelector.parse);
