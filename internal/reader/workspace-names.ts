import { orUndefined, StaleError } from "../../api/errors.ts";
import { TOPIC_NAMES } from "../../api/topics.ts";
import type { Glob } from "../../api/workspaces.ts";
import type { Selector } from "../runtime/feed.ts";
import { Filter, type FilterOptions } from "../runtime/filter.ts";
import { checkNamesOptions } from "./options.ts";
import { type ListOptions, list, type Subscribe } from "./topic-reader.ts";

/** The workspaces that hold a record of any topic that is served. */
export async function workspaceNames(subscribe: Subscribe, glob: Glob, options: ListOptions = {}): Promise<string[]> {
  checkNamesOptions(options);
  const names = new Set<string>();
  for (const selector of selectorsOf(glob, options)) {
    try {
      for (const { workspace } of await list(subscribe, selector, options)) names.add(workspace);
    } catch (error) {
      if (!(error instanceof StaleError && error.reason === "not-served")) throw error;
    }
  }
  return [...names].sort();
}

/** Leaves out a topic whose records lack what the filters read. If that is every topic, throws the first one's refusal. */
function selectorsOf(workspace: Glob, options: FilterOptions): Selector[] {
  const selectorOf = (topic: Selector["topic"]): Selector => {
    const filter = Filter.parse(topic, options);
    return filter ? { topic, workspace, filter } : { topic, workspace, onePerWorkspace: true };
  };
  const fitting = TOPIC_NAMES.flatMap((topic) => orUndefined(() => selectorOf(topic)) ?? []);
  return fitting.length > 0 ? fitting : TOPIC_NAMES.map(selectorOf);
}
