import { orUndefined, StaleError } from "../../api/errors.ts";
import type { TopicInfo } from "../../api/operations.ts";
import { BUILT_IN_TOPICS, isBuiltIn } from "../../api/topics.ts";
import type { Glob } from "../../api/workspaces.ts";
import type { Selector } from "../runtime/feed.ts";
import { Filter } from "../runtime/filter.ts";
import type { Logger } from "../runtime/telemetry.ts";
import { checkNamesOptions } from "./options.ts";
import { type ListOptions, list, type Subscribe } from "./topic-reader.ts";

/** Stands for every declared topic, since all have one format. */
const ANY_DECLARED = "declared";

interface Bus {
  readonly subscribe: Subscribe;
  topics(glob: Glob): Promise<TopicInfo[]>;
  readonly log: Logger;
}

/** The workspaces that hold a record of any topic that is served, and whose records have what the filters read. */
export async function workspaceNames(bus: Bus, glob: Glob, options: ListOptions = {}): Promise<string[]> {
  checkNamesOptions(options);
  const selectorOf = (topic: string): Selector => {
    const filter = Filter.parse(topic, options);
    return filter ? { topic, workspace: glob, filter } : { topic, workspace: glob, onePerWorkspace: true };
  };
  const fits = (topic: string): boolean => orUndefined(() => selectorOf(topic)) !== undefined;
  // If no topic fits, this throws the first one's refusal.
  if (![...BUILT_IN_TOPICS, ANY_DECLARED].some(fits)) selectorOf(BUILT_IN_TOPICS[0]);

  const names = new Set<string>();
  let isAnyServed = false;
  const read = async (topics: readonly string[]): Promise<void> => {
    for (const selector of topics.filter(fits).map(selectorOf)) {
      try {
        for (const { workspace } of await list(bus.subscribe, selector, options)) names.add(workspace);
        isAnyServed = true;
      } catch (error) {
        if (!(error instanceof StaleError && error.reason === "not-served")) throw error;
      }
    }
  };
  await read(BUILT_IN_TOPICS);
  const topics = await bus.topics(glob).catch((error: unknown): TopicInfo[] => {
    if (!isAnyServed || !(error instanceof StaleError)) throw error;
    // A leader of release 0.1.0 does not answer, and a credential of that release may not ask.
    bus.log.warn({ cause: error.message }, "names() covers the built-in topics only");
    return [];
  });
  await read(topics.map(({ name }) => name).filter((name) => !isBuiltIn(name)));
  return [...names].sort();
}
