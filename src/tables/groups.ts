// The words for who holds a group's records, and which of them fail.
import type { GroupActivity, RecordStanding } from "../../api/groups.ts";
import { type Row, type Span, styled } from "./spans.ts";
import { counted } from "./words.ts";

/** Text shows so many of a group's members, held records and failing records. JSON has more. */
const SHOWN = 10;

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
] as const;

const STANDINGS: Readonly<Record<RecordStanding["standing"], string>> = {
  finished: "has finished it",
  delivered: "was given it, and has yet to finish it or an earlier message",
  waiting: "has not been given it yet",
};

export interface GroupStanding extends RecordStanding, Partial<Pick<GroupActivity, "members" | "oldest" | "counts">> {
  readonly id: string;
  readonly group: string;
  /** Of the record's last message, where that is known. */
  readonly sequence?: number;
  readonly held?: GroupActivity["held"][number];
  readonly failing?: GroupActivity["failing"][number];
}

type Described = Partial<GroupActivity> & { readonly workspace: string };

/** Such as `2 members, 14 records behind, 1 failing`. */
export function activitySummary({ lag = 0, counts }: Described): string {
  const { members = 0, failing = 0, terminal = 0, requeued = 0 } = counts ?? {};
  const extras = Object.entries({ failing: failing - terminal, "given up": terminal, requeued });
  return [
    members === 0 ? "no member asks for work" : counted(members, "member"),
    lag === 0 ? "up to date" : `${counted(lag, "record")} behind`,
    ...extras.flatMap(([label, count]) => (count > 0 ? `${count} ${label}` : [])),
  ].join(", ");
}

/** There are none for a group with no member and nothing to do, or whose leader has not told. */
export function activityRows({ workspace, oldest, counts, members = [], held = [], failing = [] }: Described): Row[] {
  const section = <Item>(label: string, items: readonly Item[], total: number, cells: (item: Item) => Row): Row[] => {
    const rows = items.slice(0, SHOWN).map(cells);
    if (total > rows.length) rows.push([styled("dim", `and ${total - rows.length} more`)]);
    return rows.map((row) => [`  ${label}`, ...row]);
  };
  const nameOf = (record: Named): string => recordName(record, workspace);
  return [
    ...section("Member", members, counts?.members ?? 0, ({ name, holds }) => [
      name,
      `holds ${counted(holds, "record")}`,
    ]),
    ...section("Held", held, counts?.held ?? 0, (each) => [nameOf(each), heldText(each)]),
    ...section("Oldest", oldest ? [oldest] : [], 0, (each) => [nameOf(each), `unfinished for ${elapsed(each.ageMs)}`]),
    ...section("Failing", failing, counts?.failing ?? 0, (each) => [nameOf(each), failureText(each)]),
  ];
}

type Named = { readonly workspace: string; readonly name: string };

/** With its workspace, if that is not the one that is being talked about. */
export function recordName({ workspace, name }: Named, home: string): string {
  return workspace === home ? name : `${workspace} ${name}`;
}

function heldText({ member, heldMs }: GroupActivity["held"][number]): string {
  return `held by ${member} for ${elapsed(heldMs)}`;
}

/** The error comes last and in quotes, so that it cannot pass for more of the report. */
function failureText({ attempts, error, member, terminal, retryInMs }: GroupActivity["failing"][number]): Span {
  const next = retryInMs === undefined ? "" : `, next in ${elapsed(retryInMs)}`;
  const outcome = terminal
    ? `ended in a TerminalError in ${member} after ${counted(attempts, "attempt")}`
    : `${counted(attempts, "failed attempt")}, the last in ${member}${next}`;
  return styled(terminal ? "red" : "yellow", `${outcome}: ${JSON.stringify(error)}`);
}

/** Such as `1.5 s`, `90 s` or `3 min`. */
export function elapsed(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms >= 2 * each) ?? ["s", 1_000];
  return `${(ms / size).toFixed(ms < 10_000 ? 1 : 0)} ${unit}`;
}

/** One text for each thing that there is to say of the group. */
export function standingTexts(standing: GroupStanding, workspace: string): Span[] {
  const { group, failing, members, oldest, counts } = standing;
  const texts: Span[] = [`${group} ${verdictOf(standing)}`];
  if (failing) texts.push(failureText(failing));
  const isAtRest = standing.standing === "finished" || standing.unselected || standing.requeueInMs !== undefined;
  if (!members || !counts || isAtRest) return texts;
  const names = members.slice(0, SHOWN).map(({ name, holds }) => `${name} holds ${holds}`);
  if (counts.members > names.length) names.push(`and ${counts.members - names.length} more`);
  texts.push(
    counts.members === 0 ? "no member asks for work" : `${counted(counts.members, "member")}: ${names.join(", ")}`,
  );
  if (oldest)
    texts.push(`its oldest record is ${recordName(oldest, workspace)}, unfinished for ${elapsed(oldest.ageMs)}`);
  return texts;
}

function verdictOf({ standing, held, failing, requeueInMs, unselected }: GroupStanding): string {
  if (held) return `is at work on it: ${heldText(held)}`;
  if (failing) return failing.terminal ? "has given up on it, until it changes" : "has failed on it, and tries again";
  if (requeueInMs !== undefined) return `has handled it, and asked to get it again; next in ${elapsed(requeueInMs)}`;
  return unselected ? "does not select it: see the group's labels, fields and shard" : STANDINGS[standing];
}
