import { readFileSync, statSync } from "node:fs";
import { type Document, isMap, isScalar, LineCounter, parseDocument, visit, type YAMLError } from "yaml";
import { codeOf, UsageError } from "../../../api/errors.ts";
import { fold } from "../../../api/nearest.ts";

const MAX_BYTES = 1024 * 1024;

const READ_PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: "there is no such file",
  ENOTDIR: "there is no such file",
  EISDIR: "it is a directory",
  EACCES: "permission is denied",
};

/** The parser's own messages can quote the file, and so a password. */
const SYNTAX_PROBLEMS: Readonly<Partial<Record<YAMLError["code"], string>>> = {
  DUPLICATE_KEY: "a key is given twice; keep one",
  TAB_AS_INDENT: "a tab is used to indent; use spaces",
  MULTIPLE_DOCS: "a second document starts; keep one",
  MISSING_CHAR: "a quote, bracket, comma or colon is missing",
  BAD_DQ_ESCAPE: "a backslash stands in double quotes; double it, or use single quotes",
  BAD_INDENT: "the indentation is uneven, or a bracket is not closed",
  MULTILINE_IMPLICIT_KEY: 'this is not a line of the form "key: value"',
};
const NEEDS_QUOTES = "a value that starts with *, & or ! must be in quotes";

type Refuse = (offset: number | undefined, problem: string) => never;

interface SettingsFile {
  /** Every scalar is text, so that YAML turns no password into a number and no name into a date. */
  readonly content: unknown;
  lineOf(path: readonly PropertyKey[]): number | undefined;
}

/** Reads YAML or JSON. A key that differs from one of `keys` only in case, `-` or `_` is taken as that key. */
export function readSettingsFile(path: string, keys: readonly string[]): SettingsFile {
  const lines = new LineCounter();
  const refuse: Refuse = (offset = 0, problem) => {
    throw new UsageError(`${path}, line ${lines.linePos(offset).line}: ${problem}`);
  };
  const document = parseDocument(withoutJsonComments(withoutPasteMarks(decode(readBytes(path)))), {
    schema: "failsafe",
    customTags: ["null"],
    prettyErrors: false,
    logLevel: "error",
    lineCounter: lines,
  });
  checkSyntax(document, refuse);
  tidyKeys(document, keys, refuse);

  const lineOf = (at: readonly PropertyKey[]): number | undefined => {
    const parent = document.getIn(at.slice(0, -1), true);
    const key = isMap(parent) && parent.items.find(({ key }) => isScalar(key) && key.value === at.at(-1))?.key;
    if (isScalar(key) && key.range) return lines.linePos(key.range[0]).line;
    return at.length > 1 ? lineOf(at.slice(0, -1)) : undefined;
  };
  return { content: toContent(path, document), lineOf };
}

/** Also refuses a value that YAML would take for an alias, an anchor or a tag, and so silently drop. */
function checkSyntax(document: Document, refuse: Refuse): void {
  for (const { code, pos } of document.errors) {
    refuse(pos[0], SYNTAX_PROBLEMS[code] ?? "this is not YAML or JSON; check the indentation, and quote the value");
  }
  visit(document, {
    Alias(_, alias) {
      if (!alias.resolve(document)) refuse(alias.range?.[0], NEEDS_QUOTES);
    },
    Scalar(_, { tag, anchor, value, range }) {
      if ((anchor !== undefined && !value) || tag?.startsWith("!")) refuse(range?.[0], NEEDS_QUOTES);
    },
  });
}

/** Respells the keys that it knows, and drops those of them that have no value. */
function tidyKeys(document: Document, keys: readonly string[], refuse: Refuse): void {
  const spellings = new Map(keys.map((key) => [fold(key), key]));
  visit(document, {
    Map(_, map) {
      const seen = new Set<string>();
      map.items = map.items.filter(({ key, value }) => {
        const name = isScalar(key) && spellings.get(fold(String(key.value)));
        if (!name) return true;
        if (seen.has(name)) refuse(key.range?.[0], `${name} is given twice; keep one`);
        seen.add(name);
        key.value = name;
        return isScalar(value) ? Boolean(value.value) : value !== null;
      });
    },
  });
}

function toContent(path: string, document: Document): unknown {
  try {
    return document.toJS() ?? {};
  } catch {
    throw new UsageError(`${path}: its aliases expand too far; write the values out`);
  }
}

function readBytes(path: string): Buffer {
  let problem = "it is larger than 1 MiB";
  try {
    if (statSync(path).size <= MAX_BYTES) return readFileSync(path);
  } catch (error) {
    const code = codeOf(error);
    problem = READ_PROBLEMS[code] ?? code;
  }
  throw new UsageError(`cannot read the settings file ${path}: ${problem}; check --config`);
}

/** UTF-8, UTF-16 with or without a mark, or else the Windows code page; with any kind of line end. */
function decode(bytes: Buffer): string {
  const [first, second] = bytes;
  let encoding = "utf-8";
  if ((first === 0xff && second === 0xfe) || second === 0) encoding = "utf-16le";
  if ((first === 0xfe && second === 0xff) || first === 0) encoding = "utf-16be";
  let text: string;
  try {
    text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    text = bytes.toString("latin1");
  }
  return text.replace(/\r*\n|\r/g, "\n");
}

/** What copying from a web page leaves behind: a code fence, and no-break spaces before and after a key. */
function withoutPasteMarks(text: string): string {
  return text
    .replace(/^```\w*$/gm, "")
    .replace(/^[\w \u00a0"-]*(:[ \u00a0]*)?/gm, (lead) => lead.replaceAll("\u00a0", " "));
}

/** YAML reads JSON, trailing commas included, but not its editors' comments. Line numbers are kept. */
function withoutJsonComments(text: string): string {
  if (!/^\s*(\{|\/[/*])/.test(text)) return text;
  return text.replace(/"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(?<![\w:/])(\/\/.*|\/\*[\s\S]*?\*\/)/g, (match, comment) =>
    comment === undefined ? match : match.replace(/./g, ""),
  );
}
