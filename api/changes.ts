import * as z from "zod";

const identity = { workspace: z.string(), name: z.string(), uid: z.string() };

/**
 * The three forms of a topic's `data`, which `gone` and then `truncated` tell apart. All three have the fields of
 * `label`. A whole record adds those of `whole`, and a truncated record adds those of `cut`.
 */
export function dataForms<Label extends z.ZodRawShape, Whole extends z.ZodRawShape, Cut extends z.ZodRawShape>(
  label: Label,
  whole: Whole,
  cut: Cut,
) {
  const named = z.object(identity).extend(label);
  return [
    named.extend({ gone: z.literal(false), truncated: z.literal(false).optional() }).extend(whole),
    named.extend({ gone: z.literal(false), truncated: z.literal(true) }).extend(cut),
    named.extend({
      gone: z.literal(true),
      truncated: z.literal(false).optional(),
      movedTo: z.string().optional(),
      unmatched: z.literal(true).optional(),
    }),
  ] as const;
}

/** A record that exists and is not truncated. */
export type Whole<Data> = Exclude<Data, { gone: true } | { truncated: true }>;

/** What the bus needs to know of a topic in order to address, store and check its records. */
export interface TopicFormat<Data> {
  readonly schema: z.ZodType<Data, Data>;
  /** Set where a token stands between the topic and the record's name. */
  readonly category?: {
    /** Whether the token is part of a record's identity. If not, a record can move between categories. */
    readonly identifies: boolean;
    /** The fields that a `gone` message repeats from its subject; undefined if the topic has no such category. */
    label(category: string): Readonly<Record<string, string>> | undefined;
  };
  /** The path in `data` of the main object's labels, where the records carry any. */
  readonly labels?: readonly string[];
  /** The fields to replace in a record that is too large. What is left must be small whatever the input. */
  truncate(data: Whole<Data>): Readonly<Record<string, unknown>>;
}
