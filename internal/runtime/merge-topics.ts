import type { TopicInfo } from "../../api/operations.ts";

/** One for each name, sorted. A topic of several sources is stale if it is stale in one that serves it. */
export function mergeTopics(topics: readonly TopicInfo[]): TopicInfo[] {
  const rank = ({ state }: TopicInfo): number => (state === "not-served" ? 0 : state === "synced" ? 1 : 2);
  const worstLast = topics.toSorted((a, b) => rank(a) - rank(b));
  return [...new Map(worstLast.map((topic) => [topic.name, topic])).values()].sort((a, b) =>
    a.name < b.name ? -1 : 1,
  );
}
