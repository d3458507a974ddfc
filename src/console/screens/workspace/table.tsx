// biome-ignore-all lint/a11y/useSemanticElements: the rows of a <table> cannot be placed by their offsets
// biome-ignore-all lint/a11y/useFocusableInteractive: the grid keeps the focus, and names its active row
import { useVirtualizer } from "@tanstack/react-virtual";
import { type KeyboardEvent, type RefObject, useEffect, useLayoutEffect, useMemo, useRef, useState } from "react";
import { Glob } from "../../../../api/workspaces.ts";
import { titleOf } from "../../data/cells.ts";
import { indexOf, type Line } from "../../data/lines.ts";
import type { LiveRecords, Snapshot } from "../../data/live-records.ts";
import { go, usePlace } from "../../place.ts";
import { GroupRow, leavingColumn, placeOfLine, RecordRow, ROW_HEIGHT } from "./rows.tsx";

const ACTIVE_ID = "active-row";
/** In characters. A longer cell is cut, and the record's panel has all of it. */
const WIDEST = 44;
const AGES_MS = 1_000;

interface Props {
  readonly records: LiveRecords;
  readonly snapshot: Snapshot;
  readonly grid: RefObject<HTMLDivElement | null>;
}

/** Draws only the lines that are in sight. */
export function Table({ records, snapshot: { lines, widths }, grid }: Props) {
  const place = usePlace();
  const { layout } = records;
  const virtualizer = useVirtualizer({
    count: lines.length,
    getScrollElement: () => grid.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 10,
    // The headings are above the first line, and stay in sight, as a group's head does.
    scrollMargin: ROW_HEIGHT,
    scrollPaddingStart: 2 * ROW_HEIGHT,
  });
  useSteadyScroll(grid, lines);
  const ageTick = useTick(AGES_MS);

  const open = place.record === undefined ? undefined : records.find(place.in ?? place.workspace ?? "", place.record);
  const [cursor, setCursor] = useState("");
  const active = Math.min(indexOf(lines, cursor), lines.length - 1);
  const moveTo = (index: number): void => {
    const line = lines[Math.max(0, Math.min(lines.length - 1, index))];
    if (!line) return;
    setCursor(line.order);
    virtualizer.scrollToIndex(indexOf(lines, line.order));
  };
  // The cursor follows the open record, and not every change of the lines.
  useEffect(() => {
    if (open?.isMatch) moveTo(indexOf(lines, open.order));
  }, [open?.order]);

  const onKeyDown = (event: KeyboardEvent<HTMLDivElement>): void => {
    const page = Math.max(1, Math.floor(event.currentTarget.clientHeight / ROW_HEIGHT) - 2);
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, Home: -lines.length, End: lines.length };
    const step: number | undefined = Reflect.get(steps, event.key);
    const to = event.key === "Enter" && lines[active] && placeOfLine(lines[active], place);
    if (event.altKey || (step === undefined && !to)) return;
    event.preventDefault();
    if (to) go(to);
    else moveTo(active + (step ?? 0));
  };

  const indexes = virtualizer.getVirtualIndexes();
  const top = lines[Math.floor((virtualizer.scrollOffset ?? 0) / ROW_HEIGHT)];
  const topGroup = top?.type === "record" ? top.group : top;
  const pinned = topGroup ? indexOf(lines, topGroup.order) : undefined;
  const drawn = [...new Set([pinned ?? active, active, ...indexes])].sort((a, b) => a - b);
  const headings = useMemo(() => layout.headings.filter((heading) => widths.has(heading)), [layout, widths]);
  const columns = headings.map((heading, column) => {
    const width = Math.max(
      heading.length,
      widths.get(heading) ?? 0,
      heading === leavingColumn(headings) ? "unmatched".length : 0,
    );
    return Math.min(width, WIDEST) + (column === 0 ? 6 : 4);
  });
  const isGlob = records.selector.workspace instanceof Glob;

  return (
    <div
      ref={grid}
      className="table"
      role="grid"
      tabIndex={0}
      aria-label={records.selector.topic}
      aria-rowcount={lines.length + 1}
      aria-activedescendant={ACTIVE_ID}
      onKeyDown={onKeyDown}
    >
      <div
        className="lines"
        role="rowgroup"
        style={{
          height: (lines.length + 1) * ROW_HEIGHT,
          minWidth: `${columns.reduce((sum, width, column) => sum + leastOf(width, column), 0)}ch`,
          "--row-height": `${ROW_HEIGHT}px`,
          "--columns": columns.map((width, column) => `minmax(${leastOf(width, column)}ch, ${width}fr)`).join(" "),
        }}
      >
        <div className="row headings" role="row" aria-rowindex={1}>
          {headings.map((heading) => (
            <div key={heading} role="columnheader">
              <span>{titleOf(heading)}</span>
            </div>
          ))}
        </div>
        {drawn.map((index) => {
          const line = lines[index];
          if (!line) return undefined;
          const shared = { index, place, id: index === active ? ACTIVE_ID : undefined };
          return line.type === "group" ? (
            <GroupRow
              key={line.order}
              {...shared}
              line={line}
              phase={line.phase}
              listed={line.listed}
              columns={columns.length}
              isPinned={index === pinned}
              withWorkspace={isGlob}
            />
          ) : (
            <RecordRow
              key={line.order}
              {...shared}
              line={line}
              state={line.state}
              layout={layout}
              headings={headings}
              isOpen={line === open}
              ageTick={ageTick}
            />
          );
        })}
      </div>
    </div>
  );
}

/** Where room is short, wide columns give way before the table scrolls sideways. The name gives least. */
function leastOf(width: number, column: number): number {
  return Math.min(width, column === 0 ? 28 : 18);
}

/** Keeps the lines that are in sight in their places while others come and go above them. */
function useSteadyScroll(grid: Props["grid"], lines: readonly Line[]): void {
  const before = useRef(lines);
  useLayoutEffect(() => {
    const [element, old] = [grid.current, before.current];
    before.current = lines;
    if (!element || element.scrollTop === 0) return;
    const index = Math.floor(element.scrollTop / ROW_HEIGHT);
    const top = old[index];
    const moved = top ? indexOf(lines, top.order) - index : 0;
    if (moved !== 0) element.scrollTop += moved * ROW_HEIGHT;
  }, [grid, lines]);
}

function useTick(intervalMs: number): number {
  const [tick, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick((last) => last + 1), intervalMs);
    return () => clearInterval(timer);
  }, [intervalMs]);
  return tick;
}
