// What subscribers see of an object of a declared topic.
import { checker } from "../../../api/check.ts";
import type { Declared } from "../../../api/declared.ts";
import { type AnyObject, anyObjectSchema, withoutBookkeeping } from "../../../api/kubernetes.ts";
import type { RecordContent } from "../../runtime/projection.ts";
import { parsed } from "../../runtime/shared-json.ts";
import { fieldTreeOf, pick } from "../field-tree.ts";
import { jsonText } from "../json-text.ts";
import type { TopicDeclaration } from "./declaration.ts";
import { keysOf, parsePath } from "./paths.ts";

const IDENTITY = ["name", "namespace", "uid"].map((key) => ["metadata", key]);
/** Subscribers check the items of these lists in `metadata`, so a path into one keeps all of it. */
const WHOLE_LISTS = ["ownerReferences", "finalizers"];

export const checkObject = checker(anyObjectSchema);

/** Makes a function that gives the JSON of an object's identity and `fields`, or of all of it that is not secret. */
export function visibleJson(fields: readonly string[] | undefined): (object: AnyObject) => string {
  const tree = fields && fieldTreeOf([...IDENTITY, ...fields.map(keptKeys)]);
  return (object) => {
    const { apiVersion, kind } = object;
    const whole = withoutBookkeeping(object);
    // A list has these two fields last and a watch event has them first, which must not make two texts of one object.
    return jsonText(Object.assign({ apiVersion, kind }, tree ? pick(whole, tree) : withoutSecrets(whole)));
  };
}

/** Like `visibleJson`, for a topic's own objects, whose labels the filters need. */
export function mainJson(fields: readonly string[] | undefined): (object: AnyObject) => string {
  return visibleJson(fields && [...fields, "metadata.labels"]);
}

/** Makes a function that takes from a record each field and join that the declaration does not have. */
export function redactor({ fields, join = {} }: TopicDeclaration): (content: RecordContent) => RecordContent {
  const objectJson = mainJson(fields);
  const joins = new Map(Object.entries(join).map(([name, each]) => [name, visibleJson(each.fields)]));
  return (content) => {
    const { object = "null", joined = "{}" } = content.fields;
    const members = Object.entries(parsed(joined) as Declared["joined"]).flatMap(([name, value]) => {
      const jsonOf = joins.get(name);
      if (!jsonOf) return [];
      return `"${name}":${Array.isArray(value) ? `[${value.map(jsonOf)}]` : value && jsonOf(value)}`;
    });
    const redacted = { object: objectJson(parsed(object) as AnyObject), joined: `{${members}}` };
    return { ...content, fields: { ...content.fields, ...redacted } };
  };
}

function keptKeys(field: string): string[] {
  const keys = keysOf(parsePath(field));
  return keys[0] === "metadata" && WHOLE_LISTS.includes(keys[1] ?? "") ? keys.slice(0, 2) : keys;
}

/** Some deployment tools copy a whole Secret into an annotation. */
function withoutSecrets(object: AnyObject): object {
  if (object.apiVersion !== "v1" || object.kind !== "Secret") return object;
  return {
    ...object,
    metadata: { ...object.metadata, annotations: undefined },
    data: undefined,
    stringData: undefined,
  };
}
