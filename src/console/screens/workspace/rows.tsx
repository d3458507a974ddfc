// biome-ignore-all lint/a11y/useSemanticElements: the rows of a <table> cannot be placed by their offsets
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid keeps the focus, and names its active row
// biome-ignore-all lint/a11y/useKeyWithClickEvents: the grid takes the keys
import { type CSSProperties, memo, useMemo, useState } from "react";
import { nameOfId } from "../../../../api/addresses.ts";
import { type Span, textOf } from "../../../tables/spans.ts";
import { printable } from "../../../tables/words.ts";
import type { Layout } from "../../data/cells.ts";
import type { GroupLine, Line, RecordLine, State } from "../../data/lines.ts";
import { Link } from "../../parts/link.tsx";
import { amount, Cell } from "../../parts/text.tsx";
import { go, type Place, placeOfRecord } from "../../place.ts";

export const ROW_HEIGHT = 34;
/** As long as the style sheet's flash. */
const FLASH_MS = 1_600;

/** Undefined for the head of the events that name no contract. */
export function placeOfLine(line: Line, place: Place): Place | undefined {
  if (line.type === "group")
    return line.contract ? placeOfRecord(line.workspace, "contracts", line.contract) : undefined;
  return { ...place, record: line.id, in: line.workspace === place.workspace ? undefined : line.workspace };
}

/** The column that says why a record has left. */
export function leavingColumn(headings: readonly string[]): string | undefined {
  return headings.slice(1).find((heading) => heading !== "WORKSPACE");
}

interface RowProps {
  readonly index: number;
  readonly id: string | undefined;
  readonly place: Place;
}

/** Lines change in place, so what may have changed is passed beside them. */
interface RecordRowProps extends RowProps {
  readonly line: RecordLine;
  readonly state: State;
  readonly layout: Layout;
  readonly headings: readonly string[];
  readonly isOpen: boolean;
  readonly ageTick: number;
}

export const RecordRow = memo(function RecordRow(props: RecordRowProps) {
  const { index, id, place, line, state, layout, headings, isOpen, ageTick } = props;
  // The age among the cells depends on the time.
  const cells = useMemo(() => layout.cellsOf(JSON.parse(state.json)), [layout, state.json, ageTick]);
  const to = placeOfLine(line, place) ?? place;
  const { changedAt, left } = state;
  const name = printable(nameOfId(line.id));
  return (
    <div
      id={id}
      className={line.group ? "row record grouped" : "row record"}
      role="row"
      aria-rowindex={index + 2}
      aria-selected={isOpen}
      data-left={left}
      style={offsetOf(index)}
      onClick={() => getSelection()?.isCollapsed !== false && go(to)}
    >
      <div role="rowheader" title={titleIfLong(nameOfId(line.id), 20)}>
        {changedAt !== undefined && !left && <Flash key={changedAt} changedAt={changedAt} />}
        <Link to={to} tabIndex={-1}>
          {name}
        </Link>
      </div>
      {headings.slice(1).map((heading) => {
        const span: Span | undefined =
          left && heading === leavingColumn(headings)
            ? { text: left, style: left === "deleted" ? "red" : "yellow" }
            : cells.get(heading);
        return (
          <div key={heading} role="gridcell" title={titleIfLong(textOf(span ?? ""), 14)}>
            <Cell span={span} />
          </div>
        );
      })}
    </div>
  );
});

/** A row that scrolls into sight joins its flash where that has got to. */
function Flash({ changedAt }: { changedAt: number }) {
  const [elapsedMs] = useState(() => Date.now() - changedAt);
  return elapsedMs < FLASH_MS && <span className="flash" style={{ animationDelay: `${-elapsedMs}ms` }} />;
}

interface GroupRowProps extends RowProps, Pick<GroupLine, "phase" | "listed"> {
  readonly line: GroupLine;
  readonly columns: number;
  readonly isPinned: boolean;
  readonly withWorkspace: boolean;
}

export const GroupRow = memo(function GroupRow(props: GroupRowProps) {
  const { index, id, place, line, phase, listed, columns, isPinned, withWorkspace } = props;
  const to = placeOfLine(line, place);
  return (
    <div
      id={id}
      className={isPinned ? "row group pinned" : "row group"}
      role="row"
      aria-rowindex={index + 2}
      style={isPinned ? undefined : offsetOf(index)}
    >
      <div role="rowheader" aria-colspan={columns}>
        {withWorkspace && <span className="dim">{printable(line.workspace)}</span>}
        {to ? (
          <Link to={to} tabIndex={-1} title="Open the contract">
            {line.contract}
          </Link>
        ) : (
          <strong>No contract</strong>
        )}
        {to && phase && textOf(phase) !== "-" && <Cell span={phase} />}
        <span className="dim">{amount(listed, "event")}</span>
      </div>
    </div>
  );
});

/** Only a cell with a title is cut to its column, since each cut costs time in every frame. Other scripts may be wider. */
function titleIfLong(text: string, alwaysFits: number): string | undefined {
  return text.length > alwaysFits || /[^ -~]/.test(text) ? printable(text) : undefined;
}

function offsetOf(index: number): CSSProperties {
  return { top: (index + 1) * ROW_HEIGHT };
}
