// What the rules of options and settings are made of. No message quotes a value that could be a secret.
import { z } from "zod";
import { mostTelling } from "../../api/check.ts";
import { UsageError } from "../../api/errors.ts";
import { didYouMean } from "../../api/nearest.ts";
import { quoteName, unknownKey } from "../../api/unknown-keys.ts";

export type Rules<Options> = { readonly [Name in keyof Options]-?: z.ZodType<Options[Name]> };

export const text = z.string("must be text").min(1, "must not be empty");
export const yesOrNo = z.boolean("must be true or false");

export function oneOf<const Name extends string>(names: readonly Name[]): z.ZodType<Name> {
  const all = `choose from ${names.join(", ")}`;
  return z.enum(names, {
    error: ({ input }) =>
      typeof input === "string"
        ? `cannot be ${quoteName(input)}: ${didYouMean(input, names, all)}`
        : `is wrong: ${all}`,
  });
}

/** A mapping with these keys, all optional. An unknown key is named, with the nearest right one. */
export function mapping<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<Partial<z.infer<z.ZodObject<Shape>>>> {
  const keys = Object.keys(shape);
  const error: z.core.$ZodErrorMap = (issue) =>
    issue.code === "unrecognized_keys"
      ? `has the ${unknownKey(issue.keys[0] ?? "", keys)}`
      : "must be a mapping of keys to values";
  return z.strictObject(shape, { error }).partial() as z.ZodType<Partial<z.infer<z.ZodObject<Shape>>>>;
}

export function listOf<Item>(item: z.ZodType<Item>): z.ZodArray<z.ZodType<Item>> {
  return z.array(item, "must be a list");
}

/** Unlike a union, reports what is wrong in the terms of the form that was meant. */
export function either<A, B>(
  isFirst: (value: unknown) => boolean,
  first: z.ZodType<A>,
  second: z.ZodType<B>,
): z.ZodType<A | B> {
  return z.custom<A | B>().superRefine((value, context) => {
    const { error } = (isFirst(value) ? first : second).safeParse(value);
    for (const { message, path } of error?.issues ?? []) context.addIssue({ code: "custom", message, path });
  });
}

/** `sources[1].alias`, say. */
export function pathText(path: readonly PropertyKey[]): string {
  return z.core.toDotPath(path);
}

export const logger = z.custom<never>((value) => typeof Object(value).child === "function", "must be a pino logger");

/** Throws a UsageError that names the first option that is unknown, of the wrong type or out of range. */
export function checkOptions(rules: z.ZodRawShape, options: unknown): void {
  checkValue("options", mapping(rules), options);
}

/** Throws a UsageError, which begins with `name`, if the value breaks the rule. */
export function checkValue(name: string, rule: z.ZodType, value: unknown): void {
  const issue = mostTelling(rule.safeParse(value).error);
  if (issue) throw new UsageError(`${pathText([name, ...issue.path])} ${issue.message}`);
}
