import { categoryToFollow } from "../../../../api/contracts.ts";
import { messageOf, UsageError } from "../../../../api/errors.ts";
import { checkWorkspaceName } from "../../../../api/subjects.ts";
import { TOPIC_NAME, TOPIC_NAME_RULE } from "../../../../api/topics.ts";
import { Glob, isGlob } from "../../../../api/workspaces.ts";
import type { Selector } from "../../../../internal/runtime/feed.ts";
import { Filter } from "../../../../internal/runtime/filter.ts";
import type { Place } from "../../place.ts";

export function workspaceOf(text: string): string | Glob {
  return isGlob(text) ? new Glob(text) : text;
}

/** What a URL selects, or else what is wrong with it. */
export function selectorOf({ workspace = "", topic = "", contract, labels, fields }: Place): Selector | string {
  try {
    if (!TOPIC_NAME.test(topic)) throw new UsageError(`a topic's name is ${TOPIC_NAME_RULE}`);
    if (contract && topic !== "events") throw new UsageError("only events can be filtered by contract");
    return {
      workspace: workspaceOf(checkWorkspaceName(workspace)),
      topic,
      category: contract && categoryToFollow(contract),
      filter: Filter.parse(topic, { labels, fields }),
    };
  } catch (error) {
    return messageOf(error);
  }
}
