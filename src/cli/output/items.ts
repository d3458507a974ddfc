import { STALE_ADVICE, type Status } from "../../../api/status.ts";
import type { AnyTopic } from "../../../api/topics.ts";
import type { WatchItem } from "../../../internal/reader/watch-items.ts";
import { headingsOf, rowOf } from "../../tables/rows.ts";
import { type Row, type Span, styled } from "../../tables/spans.ts";
import { Columns, printTable } from "./table.ts";
import { clock, print } from "./terminal.ts";

/** The rows of a replay are printed in batches, so that they line up. These limit a batch's wait and its size. */
const GATHER_MS = 100;
const MAX_GATHERED = 500;

/** Makes a function that prints `watch()` items for people. With `workspaces`, each row names its workspace. */
export function itemPrinter(topic: string, workspaces: boolean): (item: WatchItem<AnyTopic>) => void {
  const columns = new Columns();
  let headings: Row | undefined = [styled("bold", "TIME"), ...headingsOf(topic, workspaces)];
  let gathered: Row[] = [];
  let timer: NodeJS.Timeout | undefined;
  let isLive = false;

  const flush = (): void => {
    clearTimeout(timer);
    timer = undefined;
    if (gathered.length === 0) return;
    printTable(headings ? [headings, ...gathered] : gathered, columns);
    headings = undefined;
    gathered = [];
  };

  return (item) => {
    if (item.type !== "change") {
      flush();
      isLive = item.type === "synced";
      print(styled("dim", `${clock()}  `), ...statusLine(item));
      return;
    }
    gathered.push([styled("dim", clock()), ...rowOf(topic, item.change, workspaces)]);
    if (isLive || gathered.length >= MAX_GATHERED) flush();
    else timer ??= setTimeout(flush, GATHER_MS);
  };
}

function statusLine(status: Status): Span[] {
  const source = status.source === undefined ? "" : ` ${status.source}`;
  if (status.type === "synced") return [styled("green", "synced"), source];
  return [styled("yellow", "stale"), `${source} (${status.reason}): ${status.detail ?? STALE_ADVICE[status.reason]}`];
}
