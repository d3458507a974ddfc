import { StaleError, UsageError } from "../../api/errors.ts";
import { didYouMean } from "../../api/nearest.ts";
import type { TopicInfo } from "../../api/operations.ts";
import { BUILT_IN_TOPICS, isBuiltIn } from "../../api/topics.ts";

type AskTopics = () => Promise<TopicInfo[]>;

/** Throws a UsageError if the bus says that it has no such topic. With no answer, the command finds out for itself. */
export async function checkTopic(topic: string, ask: AskTopics): Promise<void> {
  const served = isBuiltIn(topic) ? undefined : await namesOf(ask);
  if (!served || served.includes(topic)) return;
  const advice = didYouMean(topic, [...served, ...BUILT_IN_TOPICS], servedText(served));
  throw new UsageError(`--topic cannot be ${JSON.stringify(topic)}: ${advice}`);
}

/** For a topic that is not served: which are, if the bus says so and this one is not among them. */
export async function otherTopicsText(topic: string, ask: AskTopics): Promise<string | undefined> {
  const served = await namesOf(ask);
  return served && !served.includes(topic) ? `${servedText(served)}; choose one with --topic` : undefined;
}

function servedText(served: readonly string[]): string {
  return `the bus serves ${served.join(", ") || "no topic"}`;
}

async function namesOf(ask: AskTopics): Promise<string[] | undefined> {
  try {
    return (await ask()).map(({ name }) => name);
  } catch (error) {
    if (error instanceof StaleError) return undefined;
    throw error;
  }
}
