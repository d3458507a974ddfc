// The options of a Kubernetes list or watch.
import { z } from "zod";
import { SelectorError } from "../../../api/errors.ts";
import { WATCH_LIMITS } from "../../../api/watch.ts";
import { FieldSelector, type PathCheck } from "../../../internal/runtime/field-selector.ts";
import { Filter } from "../../../internal/runtime/filter.ts";
import { pathCheckOf } from "../../../internal/runtime/record-paths.ts";
import { flagParameter, parameter } from "../http/parameters.ts";
import { EVERYTHING, type Selection } from "../mirror/selection.ts";
import { namespaceOf, objectNameOf } from "./objects.ts";

const digits = parameter.regex(/^\d{0,19}$/, "must be a whole number");

/** As the API server does, it passes over parameters that it does not know. Kubernetes lets a server ignore `limit`. */
export const listOptionsSchema = z.object({
  labelSelector: parameter.optional(),
  fieldSelector: parameter.optional(),
  watch: flagParameter.default(false),
  allowWatchBookmarks: flagParameter.default(false),
  sendInitialEvents: flagParameter.optional(),
  /** Undefined stands for any version, which clients also write as 0. */
  resourceVersion: digits.default("").transform((text) => BigInt(text) || undefined),
  resourceVersionMatch: z.enum(["", "NotOlderThan", "Exact"]).optional(),
  timeoutSeconds: digits.default("").transform(Number),
  continue: parameter.optional(),
  includeObject: z.enum(["None", "Metadata", "Object"]).default("Metadata"),
});
export type ListOptions = z.infer<typeof listOptionsSchema>;

export interface ObjectSelection extends Selection {
  /** The one name that it admits, if there is one. RBAC's `resourceNames` go by this. */
  readonly name: string | undefined;
}

/** Throws a SelectorError if a selector is malformed or too long. */
export function objectSelection(
  cluster: string,
  topic: string,
  options: ListOptions,
  pathName?: string,
): ObjectSelection {
  const labels = Filter.parse(topic, { labels: options.labelSelector }, { labels: "labelSelector" });
  const fields = parseFields(topic, options.fieldSelector ?? "");
  const name = pathName ?? fields.requiredValue(["metadata", "name"]);
  if (!labels && fields.selectsAll && name === undefined) return { ...EVERYTHING, name };
  return {
    id: JSON.stringify([cluster, labels?.options.labels, options.fieldSelector, name]),
    name,
    departureOf(record, change) {
      const metadata = { name: objectNameOf(record), namespace: namespaceOf(record, cluster) };
      const isSelected =
        (name ?? metadata.name) === metadata.name &&
        fields.matches((field) => (field === "metadata" ? metadata : change())) &&
        (labels?.matches(record.key, (field) => Reflect.get(change(), field)) ?? true);
      return isSelected ? undefined : "unmatched";
    },
  };
}

function parseFields(topic: string, text: string): FieldSelector {
  const most = WATCH_LIMITS.selectorLength;
  if (text.length > most) throw new SelectorError("too-large", `fieldSelector: it may have ${most} characters`);
  const checkPath: PathCheck = ([first, ...rest]) => {
    if (first === "data") return pathCheckOf(topic)(rest);
    const isKnown = first === "metadata" && ["name", "namespace"].includes(rest.join("."));
    return isKnown ? undefined : "a path is metadata.name, metadata.namespace, or one under data";
  };
  try {
    return FieldSelector.parse(text, checkPath);
  } catch (error) {
    throw error instanceof SelectorError ? new SelectorError(error.code, `fieldSelector: ${error.message}`) : error;
  }
}
