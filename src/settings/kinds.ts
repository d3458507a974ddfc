// How each kind of setting is written. Flags, variables and the scalars of a file all arrive as text.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { z } from "zod";
import type { Form } from "../../internal/input/option-rules.ts";
import { parseDuration } from "./durations.ts";
import { parseSize } from "./sizes.ts";

export interface Kind {
  /** Stands for the value in help. A switch has none. */
  readonly placeholder?: string;
  /** Whether the flag may be given more than once. */
  readonly repeats?: boolean;
  /** The setting has no flag and no variable. */
  readonly fileOnly?: boolean;
  /** Converts what was written into the value that the rule checks. It reports bad text, or leaves that to the rule. */
  read?(written: unknown, context: z.RefinementCtx): unknown;
  /** Makes the paths in a checked value absolute. */
  locate?(value: unknown, directory: string): unknown;
}

const SWITCH_WORDS = new Map([
  ...["true", "yes", "on", "y", "1"].map((word) => [word, true] as const),
  ...["false", "no", "off", "n", "0"].map((word) => [word, false] as const),
]);

const ifText =
  (read: (text: string, context: z.RefinementCtx) => unknown): NonNullable<Kind["read"]> =>
  (written, context) =>
    typeof written === "string" ? read(written.trim(), context) : written;

/** Builds a reader for text with a unit. */
const withUnit =
  (parse: (text: string) => number | undefined, problem: string): NonNullable<Kind["read"]> =>
  (written, context) => {
    const amount = typeof written === "string" ? parse(written) : undefined;
    if (amount === undefined) context.addIssue(problem);
    return amount;
  };

const trimmed = ifText((text) => text);

const KINDS: Readonly<Record<KindName<Form>, Kind>> = {
  word: { read: trimmed },
  /** A secret is taken exactly as written. */
  secret: {},
  /** So is a selector, in which a space may be part of a value, and whose errors give a position. */
  selector: {},
  choice: { read: ifText((text) => text.toLowerCase()) },
  toggle: { read: ifText((text) => SWITCH_WORDS.get(text.toLowerCase()) ?? text) },
  count: { read: ifText((text) => (/^\+?\d+(\.0+)?$/.test(text) ? Number(text) : text)) },
  duration: {
    placeholder: "DURATION",
    read: withUnit(parseDuration, "must be a duration with a unit, such as 500ms, 30s, 1m30s or 24h"),
  },
  size: {
    placeholder: "SIZE",
    read: withUnit(parseSize, "must be a size, such as 128MiB, 1.5GiB, 1GB or a number of bytes"),
  },
  file: { placeholder: "FILE", read: trimmed, locate: (path, directory) => absolute(String(path), directory) },
  seedOrFile: {
    placeholder: "SEED|FILE",
    read: trimmed,
    locate: (value, directory) => (/^S[A-Z2-7]{40,}$/.test(String(value)) ? value : absolute(String(value), directory)),
  },
  /** Commas separate items wherever they stand. */
  list: {
    repeats: true,
    read: (written) => [written].flat().flatMap((item) => (typeof item === "string" ? atCommas(item) : [item])),
  },
  /** An item may hold a comma: a repeated flag, or a list in a file, keeps each item whole. */
  repeated: { repeats: true, read: ifText(atCommas) },
  mappings: { fileOnly: true },
  /** A mapping from names that the user chooses. */
  named: { fileOnly: true },
};

type KindName<Text> = Text extends `${infer Name} ${string}` ? Name : Text;

export function kindOf(form: Form): Kind {
  const [name, placeholder] = form.split(" ");
  return { placeholder, ...KINDS[name as KindName<Form>] };
}

/** Expands `~` too, since no shell has done so in a file or after `--flag=`. */
export function absolute(path: string, directory: string): string {
  return /^~([/\\]|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(directory, path);
}

/** Returns at least one item, so that an empty flag is refused and not taken for an empty list. */
function atCommas(text: string): string[] {
  const items = text.split(/[,\n]/).flatMap((item) => item.trim() || []);
  return items.length > 0 ? items : [""];
}
