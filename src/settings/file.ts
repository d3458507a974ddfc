import { closeSync, openSync, readSync } from "node:fs";
import { type Document, isCollection, isMap, isScalar, parseDocument, visit, type YAMLError } from "yaml";
import { codeOf, UsageError } from "../../api/errors.ts";
import { fold } from "../../api/nearest.ts";
import { quoteName } from "../../api/unknown-keys.ts";
import { decodeText, findUndecoded, lineAt, NOT_UNICODE } from "../../internal/input/text.ts";
import { checkTokens, excessIn, FILE_LIMITS, type Refuse } from "./file-limits.ts";
import { withoutJsonComments } from "./json-comments.ts";

const READ_PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  ENOTDIR: "there is no such file",
  EISDIR: "it is a directory",
  EACCES: "permission is denied",
};

/** These replace the parser's own messages, which can quote a line that holds a password. */
const SYNTAX_PROBLEMS: Readonly<Partial<Record<YAMLError["code"], string>>> = {
  TAB_AS_INDENT: "a tab is used to indent; use spaces",
  MULTIPLE_DOCS: "a second document starts; keep one",
  MISSING_CHAR: "a quote, bracket, comma or colon is missing, or a value that has brackets needs quotes",
  BAD_DQ_ESCAPE: "a backslash stands in double quotes; double it, or use single quotes",
  BAD_INDENT: "the indentation is uneven, or a bracket is not closed",
  MULTILINE_IMPLICIT_KEY: 'this is not a line of the form "key: value"',
};
const NEEDS_QUOTES = "a value that starts with *, & or ! must be in quotes";

interface SettingsFile {
  /** Every scalar is text, so that YAML turns no password into a number and no name into a date. */
  readonly content: unknown;
  lineOf(path: readonly PropertyKey[]): number | undefined;
}

export interface FileKeys {
  /** A key that differs from one of these only in case, `-` or `_` is taken as that one. */
  readonly known: readonly string[];
  /** Under each of these is a mapping of the user's own names, which stay as they are written. */
  readonly ofNames: readonly string[];
}

/** What messages call the file, and the flag that gives its path. */
interface FileRole {
  readonly what: string;
  readonly flag: string;
}

const SETTINGS_FILE: FileRole = { what: "settings file", flag: "--config" };

/** Reads YAML or JSON. */
export function readSettingsFile(path: string, keys: FileKeys, role = SETTINGS_FILE): SettingsFile {
  const refuseIn =
    (text: string): Refuse =>
    (offset = 0, problem) => {
      throw new UsageError(`${path}, line ${lineAt(text, offset)}: ${problem}`);
    };
  const bytes = readBytes(path, role);
  const written = withoutPasteMarks(withLineFeeds(path, decodeText(bytes), role));
  const text = withoutJsonComments(written, refuseIn(written));
  const refuse = refuseIn(text);
  checkTokens(text, refuse, role.flag);
  const document = parseDocument(text, {
    schema: "failsafe",
    customTags: ["null"],
    prettyErrors: false,
    logLevel: "error",
    // The library's check for duplicate keys takes quadratic time, so `tidyKeys` checks instead.
    uniqueKeys: false,
  });
  const undecoded = findUndecoded(document, bytes);
  if (undecoded !== undefined) refuse(undecoded, `${NOT_UNICODE}; save the file as UTF-8`);
  checkSyntax(document, refuse);
  tidyKeys(document, keys, refuse);

  const lineOf = (at: readonly PropertyKey[]): number | undefined => {
    const parent = document.getIn(at.slice(0, -1), true);
    const key = isMap(parent) && parent.items.find(({ key }) => isScalar(key) && key.value === at.at(-1))?.key;
    if (isScalar(key) && key.range) return lineAt(text, key.range[0]);
    return at.length > 1 ? lineOf(at.slice(0, -1)) : undefined;
  };
  return { content: toContent(path, document, role), lineOf };
}

/** Refuses a syntax error, and a value that YAML would silently drop because it looks like an alias, anchor or tag. */
function checkSyntax(document: Document, refuse: Refuse): void {
  for (const { code, pos } of document.errors) {
    refuse(pos[0], SYNTAX_PROBLEMS[code] ?? "this is not YAML or JSON; check the indentation, and quote the value");
  }
  const anchors = new Set<string | undefined>();
  visit(document, {
    Alias(_, { source, range }, parents) {
      if (!anchors.has(source)) refuse(range?.[0], NEEDS_QUOTES);
      if (parents.some((parent) => isCollection(parent) && parent.anchor)) {
        refuse(range?.[0], "an alias stands within an anchored value; write it out");
      }
    },
    Collection: (_, { anchor }) => void anchors.add(anchor),
    Scalar(_, { tag, anchor, value, range }) {
      if ((anchor !== undefined && !value) || tag?.startsWith("!")) refuse(range?.[0], NEEDS_QUOTES);
      anchors.add(anchor);
    },
  });
}

/**
 * Gives each known key its usual spelling, refuses a repeated key, and drops a key that has no value. Under a user's
 * name it refuses such a key, since a topic without its `fields` or `where` would publish more.
 */
function tidyKeys(document: Document, { known, ofNames }: FileKeys, refuse: Refuse): void {
  const spellings = new Map(known.map((key) => [fold(key), key]));
  const mapsOfNames = new Set<unknown>();
  visit(document, {
    Map(_, map, parents) {
      const isUnderName = parents.some((parent) => mapsOfNames.has(parent));
      const seen = new Set<string>();
      map.items = map.items.filter(({ key, value }) => {
        if (!isScalar(key)) return true;
        const isName = mapsOfNames.has(map);
        const name = isName ? quoteName(String(key.value)) : spellings.get(fold(String(key.value)));
        if (!name) return true;
        if (seen.has(name)) refuse(key.range?.[0], `${name} is given twice; keep one`);
        seen.add(name);
        if (isName) return true;
        key.value = name;
        if (ofNames.includes(name)) mapsOfNames.add(value);
        const hasValue = isScalar(value) ? Boolean(value.value) : value !== null;
        if (!hasValue && isUnderName) refuse(key.range?.[0], `${name} has no value; give it one, or remove the key`);
        return hasValue;
      });
    },
  });
}

function toContent(path: string, document: Document, { flag }: FileRole): unknown {
  let content: unknown;
  try {
    content = document.toJS() ?? {};
  } catch {
    throw new UsageError(`${path}: its aliases expand too far; write the values out`);
  }
  const excess = excessIn(content);
  if (excess !== undefined) throw new UsageError(`${path}: ${excess}; check ${flag}`);
  return content;
}

function readBytes(path: string, { what, flag }: FileRole): Buffer {
  let problem = "it is larger than 1 MiB";
  try {
    const bytes = readAtMost(FILE_LIMITS.bytes + 1, path);
    if (bytes.length <= FILE_LIMITS.bytes) return bytes;
  } catch (error) {
    const code = codeOf(error);
    problem = READ_PROBLEMS[code] ?? code;
  }
  throw new UsageError(`cannot read the ${what} ${path}: ${problem}; check ${flag}`);
}

/** Reads up to the limit without asking for the size first, since a pipe or a device has no size. */
function readAtMost(limit: number, path: string): Buffer {
  const buffer = Buffer.alloc(limit);
  const file = openSync(path, "r");
  try {
    let length = 0;
    while (true) {
      const read = readSync(file, buffer, length, limit - length, null);
      if (read === 0) return buffer.subarray(0, length);
      length += read;
    }
  } finally {
    closeSync(file);
  }
}

/** Converts every kind of line end to LF, including the CR CR LF of a file that was converted twice. */
function withLineFeeds(path: string, text: string, { flag }: FileRole): string {
  const lines = text.split(/\r{0,3}\n|\r/, FILE_LIMITS.lines + 1);
  if (lines.length <= FILE_LIMITS.lines) return lines.join("\n");
  throw new UsageError(`${path}: it has more than ${FILE_LIMITS.lines} lines; check ${flag}`);
}

/** Removes what copying from a web page leaves behind: a code fence, and no-break spaces around a key. */
function withoutPasteMarks(text: string): string {
  return text
    .replace(/^```\w*$/gm, "")
    .replace(/^[\w \u00a0"-]*(:[ \u00a0]*)?/gm, (lead) => lead.replaceAll("\u00a0", " "));
}
