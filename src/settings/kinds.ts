// How each kind of setting is written. Flags, variables and the scalars of a file all arrive as text.
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import type { z } from "zod";
import { parseDuration } from "./durations.ts";
import { parseSize } from "./sizes.ts";

export interface Kind {
  /** Stands for the value in help. A switch has none. */
  readonly placeholder?: string;
  /** Whether the flag may be given more than once. */
  readonly repeats?: boolean;
  /** Turns what was written into what the rule checks. What it cannot read, it reports or leaves for the rule to refuse. */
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

export const word = (placeholder: string): Kind => ({ placeholder, read: ifText((text) => text) });

/** Taken exactly as written. */
export const secret = (placeholder: string): Kind => ({ placeholder });

export const choice = (placeholder: string): Kind => ({ placeholder, read: ifText((text) => text.toLowerCase()) });

export const toggle: Kind = { read: ifText((text) => SWITCH_WORDS.get(text.toLowerCase()) ?? text) };

export const count = (placeholder: string): Kind => ({
  placeholder,
  read: ifText((text) => (/^\+?\d+(\.0+)?$/.test(text) ? Number(text) : text)),
});

export const duration: Kind = {
  placeholder: "DURATION",
  read(written, context) {
    const ms = typeof written === "string" ? parseDuration(written) : undefined;
    if (ms === undefined) context.addIssue("must be a duration with a unit, such as 500ms, 30s, 1m30s or 24h");
    return ms;
  },
};

export const size: Kind = {
  placeholder: "SIZE",
  read(written, context) {
    const bytes = typeof written === "string" ? parseSize(written) : undefined;
    if (bytes === undefined) context.addIssue("must be a size, such as 128MiB, 1.5GiB, 1GB or a number of bytes");
    return bytes;
  },
};

export const file: Kind = { ...word("FILE"), locate: (path, directory) => absolute(String(path), directory) };

/** No shell has expanded a `~` that stands in a file, or after `--flag=`. */
export function absolute(path: string, directory: string): string {
  return /^~([/\\]|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(directory, path);
}

/** Never no items, so that an empty flag is refused and not taken for an empty list. */
function atCommas(text: string): string[] {
  const items = text.split(/[,\n]/).flatMap((item) => item.trim() || []);
  return items.length > 0 ? items : [""];
}

/** Commas separate items wherever they stand. */
export const list = (placeholder: string): Kind => ({
  placeholder,
  repeats: true,
  read: (written) => [written].flat().flatMap((item) => (typeof item === "string" ? atCommas(item) : [item])),
});

/** For items that may hold a comma: a repeated flag, or a list in a file, keeps each one whole. */
export const repeated = (placeholder: string): Kind => ({ placeholder, repeats: true, read: ifText(atCommas) });
