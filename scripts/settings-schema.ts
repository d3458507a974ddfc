// A JSON Schema of the settings file, for editors. It checks keys and types, and leaves the rest to `serve`.
import { z } from "zod";
import { BUILT_IN_TOPICS, TOPIC_NAME } from "../api/topics.ts";
import { JOIN_NAME } from "../internal/topics/declared/declaration.ts";
import { DECLARATION_LIMITS as LIMITS } from "../internal/topics/declared/limits.ts";
import {
  FILE_SETTINGS,
  JOIN_KEYS,
  type Setting,
  type Settings,
  SOURCE_KEYS,
  TOPIC_KEYS,
} from "../src/settings/schema.ts";

/** The file is read as text, so a number or `true` will do wherever text does. An empty key counts as unset. */
const SCALAR = ["string", "number", "boolean", "null"];

const NESTED: Readonly<Record<string, () => object>> = {
  sources: () => ({ type: ["array", "null"], items: mappingOf(SOURCE_KEYS) }),
  declare: () => namesOf(TOPIC_KEYS, LIMITS.topics, { pattern: TOPIC_NAME.source, not: { enum: BUILT_IN_TOPICS } }),
  join: () => namesOf(JOIN_KEYS, LIMITS.joins, { pattern: JOIN_NAME.source }),
};

export function settingsSchema(): object {
  const $schema = "http://json-schema.org/draft-07/schema#";
  const { properties, ...rest } = mappingOf(FILE_SETTINGS);
  return {
    $schema,
    title: "contractbus settings",
    ...rest,
    properties: { $schema: { type: "string" }, ...properties },
  };
}

function mappingOf(settings: Settings): { type: string; additionalProperties: false; properties: object } {
  const properties = Object.entries(settings).map(([key, setting]) => {
    const description = setting.byDefault ? `${setting.help} (default: ${setting.byDefault})` : setting.help;
    return [key, { description, ...(NESTED[key]?.() ?? valueSchemaOf(setting)) }];
  });
  return { type: "object", additionalProperties: false, properties: Object.fromEntries(properties) };
}

function namesOf(keys: Settings, maxProperties: number, propertyNames: object): object {
  const additionalProperties = { ...mappingOf(keys), required: ["from"] };
  return { type: ["object", "null"], maxProperties, propertyNames, additionalProperties };
}

function valueSchemaOf({ schema, repeats }: Setting): object {
  const checked = z.toJSONSchema(schema, { unrepresentable: "any" });
  if (checked.type === "boolean") return { type: ["boolean", "string", "null"] };
  if (checked.enum) return { enum: [...checked.enum, null] };
  const choices = Object(checked.items).enum;
  return repeats
    ? { type: [...SCALAR, "array"], items: choices ? { enum: choices } : { type: SCALAR } }
    : { type: SCALAR };
}
