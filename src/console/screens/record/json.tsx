import { structuredPatch } from "diff";
import { type ReactNode, useMemo, useState } from "react";
import { printable } from "../../../tables/words.ts";
import { CopyButton } from "../../parts/copy-button.tsx";
import { figure } from "../../parts/text.tsx";

/** A record may have a megabyte, and be drawn again ten times a second. */
const FIRST_LINES = 400;
const MOST_HANG = 16;
const MOST_EDITS = 1_000;
/** The parts of one line of indented JSON: its indent, its key, and the rest. */
const LINE = /^( *)("(?:[^"\\]|\\.)*": )?(.*?)(,?)$/s;

function indented(value: unknown): string {
  return JSON.stringify(value, undefined, 2);
}

export function Json({ value, label }: { value: object; label: string }) {
  const text = useMemo(() => indented(value), [value]);
  return (
    <div className="code">
      <CopyButton text={text} label={label} />
      <Lines lines={text.split("\n")} draw={(line) => <Coloured line={line} />} />
    </div>
  );
}

function withoutVersions(json: string): string {
  return JSON.stringify(JSON.parse(json), (key, value) =>
    key === "metadata" && value?.uid ? { ...value, resourceVersion: undefined } : value,
  );
}

/** Both are JSON. Every write changes an object's `resourceVersion`, so that is shown only if nothing else differs. */
export function Difference({ before, after }: { before: string; after: string }) {
  const lines = useMemo(() => {
    const bare = [before, after].map(withoutVersions);
    const [old = "", now = ""] = (bare[0] === bare[1] ? [before, after] : bare).map(
      (json) => `${indented(JSON.parse(json))}\n`,
    );
    const patch = structuredPatch("", "", old, now, "", "", { context: 2, maxEditLength: MOST_EDITS });
    const nowLines = now.split("\n");
    return patch?.hunks.flatMap(({ newStart, lines }) => {
      const firstEdit = newStart - 1 + lines.findIndex((line) => !line.startsWith(" "));
      const indent =
        lines
          .find((line) => !line.startsWith(" "))
          ?.slice(1)
          .search(/\S/) ?? 0;
      return [`@${pathAt(nowLines, firstEdit, indent)}`, ...lines];
    });
  }, [before, after]);
  if (!lines) return <p className="dim">More than {figure(MOST_EDITS)} lines changed.</p>;
  return (
    <div className="code difference">
      <Lines lines={lines} draw={drawEdit} />
    </div>
  );
}

function drawEdit(line: string): ReactNode {
  const text = printable(line);
  if (line.startsWith("+")) return <ins>{text}</ins>;
  if (line.startsWith("-")) return <del>{text}</del>;
  return line.startsWith("@") ? <b>{text.slice(1) || "record"}</b> : text;
}

/** The keys that enclose a line of this indent at this index, as in `event.status`. */
function pathAt(lines: readonly string[], index: number, indent: number): string {
  const keys: string[] = [];
  let depth = indent;
  for (const line of lines.slice(0, index).reverse()) {
    const [, spaces = "", key] = LINE.exec(line) ?? [];
    if (spaces.length >= depth) continue;
    depth = spaces.length;
    if (key) keys.unshift(key.slice(1, -3));
  }
  return keys.join(".");
}

function Lines({ lines, draw }: { lines: readonly string[]; draw(line: string): ReactNode }) {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? lines : lines.slice(0, FIRST_LINES);
  return (
    <>
      <pre>
        {shown.map((line, index) => (
          <span key={String(index)} className="line">
            {draw(line)}
          </span>
        ))}
      </pre>
      {shown.length < lines.length && (
        <button type="button" className="more" onClick={() => setWhole(true)}>
          Show all {figure(lines.length)} lines
        </button>
      )}
    </>
  );
}

function Coloured({ line }: { line: string }) {
  const [, indent, key, value = "", comma] = LINE.exec(printable(line)) ?? [];
  const kind = value.startsWith('"') ? "string" : /^[-\w]/.test(value) ? "literal" : undefined;
  return (
    <span className="hanging" style={{ "--hang": `${Math.min(MOST_HANG, (indent?.length ?? 0) + 2)}ch` }}>
      {indent}
      {key}
      <span className={kind}>{value}</span>
      {comma}
    </span>
  );
}
