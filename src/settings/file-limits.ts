// These limits keep any file from taking long to read. Each limit is checked before the work that it bounds
// begins, and no file of real settings comes near them.
import { CST, Lexer, Parser } from "yaml";

export const FILE_LIMITS = {
  bytes: 1024 * 1024,
  lines: 20_000,
  /** Keys, values, punctuation marks, and each backslash in double quotes. */
  tokens: 20_000,
  aliases: 200,
  /** Lists and mappings within each other. */
  depth: 10,
  /** Values, once aliases are written out and lists are split at their commas. */
  values: 10_000,
  /** Characters in one value. */
  valueLength: 65_536,
} as const;

/** Throws a UsageError that names the line of this offset. */
export type Refuse = (offset: number | undefined, problem: string) => never;

/** White space and comments are bounded by the other limits, and the other types are markers that the lexer adds. */
const UNCOUNTED: ReadonlySet<string | null> = new Set([
  "space",
  "newline",
  "comment",
  "scalar",
  "doc-mode",
  "flow-error-end",
]);

/** The parser's stack holds the document and a scalar, beside the lists and mappings that are open. */
const STACK_OVERHEAD = 2;
const MAX_SYNTAX_ERRORS = 100;

/** Runs the cheap first stage of the YAML library token by token, and stops at the first token past a limit. */
export function checkTokens(text: string, refuse: Refuse, flag: string): void {
  const parser = new Parser();
  let [tokens, aliases, errors] = [0, 0, 0];
  let type: string | null = null;
  const atMost = (limit: number, count: number, what: string): void => {
    if (count > limit) refuse(parser.offset, `the file has more than ${limit} ${what}`);
  };
  for (const token of new Lexer().lex(text)) {
    // The lexer announces a scalar, whose text may look like any other token.
    type = type === "scalar" ? "text" : CST.tokenType(token);
    if (type === "alias") aliases++;
    if (!UNCOUNTED.has(type)) tokens++;
    // Each escape counts, since the library creates an error object for each wrong escape.
    if (type === "double-quoted-scalar") tokens += token.split("\\", FILE_LIMITS.tokens + 2).length - 1;
    for (const parsed of parser.next(token)) if (parsed.type === "error" || parsed.type === "directive") errors++;
    atMost(
      FILE_LIMITS.depth,
      parser.stack.length - STACK_OVERHEAD,
      "levels of nesting; check its brackets and indentation",
    );
    atMost(FILE_LIMITS.aliases, aliases, "aliases; write the values out");
    atMost(FILE_LIMITS.tokens, tokens, `keys, values and marks; check ${flag}`);
    atMost(MAX_SYNTAX_ERRORS, errors, `syntax errors, so it is not YAML or JSON; check ${flag}`);
  }
}

/** Says which limit the content exceeds, if any. An alias counts as often as it is used. */
export function excessIn(content: unknown): string | undefined {
  const waiting = [content];
  let [values, length] = [0, 0];
  while (waiting.length > 0) {
    const value = waiting.pop();
    if (typeof value === "object" && value !== null) waiting.push(...Object.values(value));
    const text = typeof value === "string" ? value : "";
    values += text.split(/[,\n]/, FILE_LIMITS.values + 1).length;
    length += text.length;
    if (text.length > FILE_LIMITS.valueLength) return `a value has more than ${FILE_LIMITS.valueLength} characters`;
    if (values > FILE_LIMITS.values) return `it has more than ${FILE_LIMITS.values} values`;
    if (length > FILE_LIMITS.bytes) return "its aliases expand too far";
  }
  return undefined;
}
