import { readFileSync, statSync } from "node:fs";
import { isMap, isScalar, LineCounter, parseDocument, visit, type YAMLError } from "yaml";
import { UsageError } from "../../../api/errors.ts";
import { fold } from "./nearest.ts";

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

export interface SettingsFile {
  /** Every scalar is text, so that YAML turns no password into a number and no name into a date. */
  readonly content: unknown;
  lineOf(path: readonly PropertyKey[]): number | undefined;
}

/** Reads YAML or JSON. A key that differs from one of `keys` only in case, `-` or `_` is taken as that key. */
export function readSettingsFile(path: string, keys: readonly string[]): SettingsFile {
  const lines = new LineCounter();
  const refuse = (offset: number, problem: string): never => {
    throw new UsageError(`${path}, line ${lines.linePos(offset).line}: ${problem}`);
  };
  const document = parseDocument(withoutJsonComments(decode(readBytes(path))), {
    schema: "failsafe",
    customTags: ["null"],
    prettyErrors: false,
    logLevel: "error",
    lineCounter: lines,
  });
  for (const { code, pos } of document.errors) {
    refuse(pos[0], SYNTAX_PROBLEMS[code] ?? "this is not YAML or JSON; check the indentation, and quote the value");
  }

  const spellings = new Map(keys.map((key) => [fold(key), key]));
  const aliased = new Set<string>();
  visit(document, { Alias: (_, { source }) => void aliased.add(source) });
  visit(document, {
    Alias(_, alias) {
      if (!alias.resolve(document)) refuse(alias.range?.[0] ?? 0, NEEDS_QUOTES);
    },
    Scalar(_, { tag, anchor, value, range }) {
      const isSwallowed = !value && anchor !== undefined && !aliased.has(anchor);
      if (isSwallowed || tag?.startsWith("!")) refuse(range?.[0] ?? 0, NEEDS_QUOTES);
    },
    Map(_, map) {
      const seen = new Set<unknown>();
      map.items = map.items.filter(({ key, value }) => {
        if (!isScalar(key)) return true;
        key.value = spellings.get(fold(String(key.value))) ?? key.value;
        if (seen.has(key.value)) refuse(key.range?.[0] ?? 0, `${key.value} is given twice; keep one`);
        seen.add(key.value);
        const isUnset = value === null || (isScalar(value) && (value.value === null || value.value === ""));
        return !(isUnset && keys.includes(String(key.value)));
      });
    },
  });

  return {
    content: toContent(path, () => document.toJS()),
    lineOf(at) {
      const parent = document.getIn(at.slice(0, -1), true);
      const key = isMap(parent) && parent.items.find(({ key }) => isScalar(key) && key.value === at.at(-1))?.key;
      const offset = isScalar(key) ? key.range?.[0] : undefined;
      if (offset !== undefined) return lines.linePos(offset).line;
      return at.length > 1 ? this.lineOf(at.slice(0, -1)) : undefined;
    },
  };
}

function toContent(path: string, convert: () => unknown): unknown {
  try {
    return convert() ?? {};
  } catch {
    throw new UsageError(`${path}: its aliases expand too far; write the values out`);
  }
}

function readBytes(path: string): Buffer {
  let problem = "it is larger than 1 MiB";
  try {
    if (statSync(path).size <= MAX_BYTES) return readFileSync(path);
  } catch (error) {
    const { code = "" } = error as NodeJS.ErrnoException;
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

/** YAML reads JSON, trailing commas included, but not its editors' comments. Line numbers are kept. */
function withoutJsonComments(text: string): string {
  if (!/^\s*(\{|\/[/*])/.test(text)) return text;
  return text.replace(/"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(?<![\w:/])(\/\/.*|\/\*[\s\S]*?\*\/)/g, (match, comment) =>
    comment === undefined ? match : match.replace(/./g, ""),
  );
}
