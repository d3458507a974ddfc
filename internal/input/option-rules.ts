// Declares options, and has the parts that their rules are made of. No message quotes a value that could be a secret.
import * as z from "zod";
import { toDotPath } from "zod/v4/core";
import { mostTelling } from "../../api/check.ts";
import { messageOf, UsageError } from "../../api/errors.ts";
import { didYouMean } from "../../api/nearest.ts";
import { quoteName, unknownKey } from "../../api/unknown-keys.ts";

/**
 * How an option is written on the command line and in the settings file: a kind from src/settings/kinds.ts and, where
 * the kind has none of its own, the placeholder that the help shows.
 */
export type Form =
  | ("toggle" | "duration" | "size" | "file" | "seedOrFile" | "mappings" | "named")
  | `${"word" | "secret" | "selector" | "choice" | "count" | "list" | "repeated"} ${string}`;

/** What must be turned on for an option to have an effect. src/settings/idle-options.ts has the conditions. */
export type Prerequisite = "contracts" | "workers" | "engines" | "snapshot" | "nats";

/** One entry of a table of options. */
export interface Option<Value = unknown, Default = unknown> {
  readonly rule: z.ZodType<Value>;
  readonly form: Form;
  readonly help: string;
  readonly byDefault: Default;
  readonly needs?: Prerequisite;
  /** The key in the settings file, if it is not the option's name. The flag and the variable are named after it. */
  readonly key?: string;
  /** Replaces `rule` for the flag, the variable and the file, if they take less than the library does. */
  readonly settingRule?: z.ZodType<Value>;
  /** The options within this one. Each is a setting of its own, or with the form `mappings` or `named` a key of each item. */
  readonly parts?: Options;
}

export type Options = Readonly<Record<string, Option>>;
type Rules = Readonly<Record<string, { readonly rule: z.ZodType }>>;

/** The object that a program passes for a table of options. Each field keeps the doc comment of its entry. */
export type OptionsOf<Table extends Rules> = {
  [Name in keyof Table]?: Given<z.infer<Table[Name]["rule"]>> | undefined;
};
type Given<Value> = Value extends (infer Item)[] ? readonly Item[] : Value;

export function option<Value, const Default = undefined>(
  rule: z.ZodType<Value>,
  form: Form,
  help: string,
  more: Partial<Omit<Option<NoInfer<Value>, Default>, "rule" | "form" | "help">> = {},
): Option<Value, Default> {
  return { rule, form, help, ...more, byDefault: more.byDefault as Default };
}

export function rulesOf<Table extends Rules>(table: Table): { [Name in keyof Table]: Table[Name]["rule"] } {
  const rules = Object.entries(table).map(([name, { rule }]) => [name, rule]);
  return Object.fromEntries(rules);
}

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

/** A mapping with these keys, all optional. The message for an unknown key suggests the nearest known key. */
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

/** A mapping from names that the user chooses. `problemWith` says what is wrong with a name, if anything is. */
export function named<Item>(
  item: z.ZodType<Item>,
  { most, what }: { readonly most: number; readonly what: string },
  problemWith: (name: string) => string | undefined,
): z.ZodType<Readonly<Record<string, Item>>> {
  return z.custom<Record<string, Item>>().superRefine((value, context) => {
    if (Object.prototype.toString.call(value) !== "[object Object]")
      return context.addIssue(`must be a mapping of names to ${what}`);
    if (Object.keys(value).length > most) return context.addIssue(`may have ${most} ${what}`);
    for (const [name, each] of Object.entries(value)) {
      const problem = problemWith(name);
      if (problem !== undefined) context.addIssue({ code: "custom", message: `is wrong: ${problem}`, path: [name] });
      for (const issue of item.safeParse(each).error?.issues ?? [])
        context.addIssue({ ...issue, path: [name, ...issue.path] });
    }
  });
}

/** Text that `parse` takes. It is parsed while the options are checked, so that a refusal names the flag, variable or key. */
export function parsedBy(parse: (text: string) => unknown, notText = "must be text"): z.ZodType<string> {
  return z
    .string(notText)
    .min(1, { error: "must not be empty", abort: true })
    .superRefine((value, context) => {
      try {
        parse(value);
      } catch (error) {
        context.addIssue({ code: "custom", message: `is wrong: ${messageOf(error)}` });
      }
    });
}

/** Checks a value by one of two rules. Unlike a union, it reports only the problems of the rule that `isFirst` picks. */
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

export const logger = z.custom<never>((value) => typeof Object(value).child === "function", "must be a pino logger");

/** Makes a check that throws a UsageError, which names the first option that is unknown, of the wrong type or out of range. */
export function optionsChecker(rules: z.ZodRawShape): (options: unknown) => void {
  const rule = mapping(rules);
  return (options) => checkValue("options", rule, options);
}

/** Throws a UsageError, which begins with `name`, if the value breaks the rule. */
export function checkValue(name: string, rule: z.ZodType, value: unknown): void {
  const issue = mostTelling(rule.safeParse(value).error);
  if (issue) throw new UsageError(`${toDotPath([name, ...issue.path])} ${issue.message}`);
}
