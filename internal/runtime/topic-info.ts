import type { TopicInfo } from "../../api/operations.ts";
import type { Glob } from "../../api/workspaces.ts";
import { kindText } from "../kinds/kind-name.ts";
import { sourcesOf } from "./local-feed.ts";
import { mergeTopics } from "./merge-topics.ts";
import type { ServedSource } from "./served-source.ts";

/** Describes each topic of a source. A kind that discovery has yet to find is given as the settings write it. */
export function topicsOf(served: ServedSource, stateOf: (topic: string) => TopicInfo["state"]): TopicInfo[] {
  return served.projections.map(({ topic, inputs }) => {
    const kinds = new Set<string>();
    const joins = new Map<string, string[]>();
    for (const [name, { from, joinedAs }] of Object.entries(inputs)) {
      if (typeof from === "function") continue;
      const found = served.states?.get(topic)?.found.get(name);
      const kind = found ? kindText(found) : (from.kind?.text ?? kindText(from.resource));
      if (joinedAs === undefined) kinds.add(kind);
      else joins.set(joinedAs, [...(joins.get(joinedAs) ?? []), kind]);
    }
    const info = { name: topic, state: stateOf(topic), kinds: [...kinds], joins: Object.fromEntries(joins) };
    return served.states?.get(topic)?.isClusterScoped ? { ...info, clusterScoped: true } : info;
  });
}

/** Starts the watches of each source that the workspace is in, as a subscription does. */
export function localTopics(sources: readonly ServedSource[], workspace: string | Glob): TopicInfo[] {
  const reached = sourcesOf(sources, workspace);
  return mergeTopics(reached.flatMap((served) => topicsOf(served, (topic) => localState(served, topic, workspace))));
}

export function localState(served: ServedSource, topic: string, workspace: string | Glob): TopicInfo["state"] {
  const health = served.observe(topic)?.health(workspace);
  return health?.ready ? "synced" : (health?.reason ?? "not-served");
}
