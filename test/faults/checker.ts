// Judges a history by the bus's guarantees. It is pure, and shares no code with the bus.
import {
  type History,
  partsOf,
  type Rest,
  type Sighting,
  type State,
  type Subscriber,
  sourceOf,
  type Write,
} from "./history.ts";

export type Rule =
  | "backwards"
  | "version"
  | "false-gone"
  | "invented"
  | "synced-early"
  | "differs"
  | "stays-stale"
  | "group-missed-state"
  | "group-missed-gone"
  | "group-two-holders"
  | "group-backwards"
  | "needless-writes"
  | "crash";

export interface Violation {
  readonly rule: Rule;
  readonly who: string;
  readonly key?: string;
  readonly at?: number;
  readonly detail: string;
}

/** Each object's writes, in order. */
type Timelines = ReadonlyMap<string, readonly Write[]>;

/** The time for which an attempt counts as holding its record. */
interface Hold {
  readonly member: string;
  readonly given: Sighting;
  readonly to: number;
}

export function check(history: History): Violation[] {
  const timelines = timelinesOf(history);
  const members = history.subscribers.filter(({ group }) => group);
  return [
    ...history.subscribers.flatMap((subscriber) => [
      ...checkTruthful(subscriber, timelines),
      ...checkVersions(subscriber),
      ...(subscriber.group ? [] : checkOrder(subscriber, timelines)),
      ...(subscriber.group ? [] : checkSynced(subscriber, history.rests, timelines)),
    ]),
    ...[...groupBy(members, ({ group }) => group).values()].flatMap((group) => [
      ...checkHolds(group, history.rests, timelines),
    ]),
    ...history.rests.flatMap((rest) => checkRest(history, rest, timelines)),
    ...history.idleTakeovers
      .filter((stored) => stored > 0)
      .map((stored): Violation => ({ rule: "needless-writes", who: "a new leader", detail: `${stored} messages` })),
    ...history.crashes.map((who): Violation => ({ rule: "crash", who, detail: "it ended by itself" })),
  ];
}

/** What must hold once the bus has settled. */
export function checkRest(history: History, rest: Rest, timelines = timelinesOf(history)): Violation[] {
  const subscribers = history.subscribers
    .filter(({ name, group }) => group || rest.present.includes(name))
    .map((subscriber) => ({ ...subscriber, told: subscriber.told.filter(({ at }) => at <= rest.at) }));
  const present = subscribers.filter(({ name }) => rest.present.includes(name));
  const groups = groupBy(subscribers, ({ group }) => group);
  const before = history.rests.findLast(({ at }) => at < rest.at);
  return [
    ...present.flatMap((subscriber) => [
      ...checkStatus(subscriber, rest),
      ...(subscriber.group ? [] : checkEqual(subscriber, rest)),
    ]),
    ...[...groups].flatMap(([group, members]) => (group ? [...checkGroup(members, rest, before, timelines)] : [])),
  ];
}

/** Each state that is passed on was written, and each object that is said to be gone was deleted, by then. */
function* checkTruthful(subscriber: Subscriber, timelines: Timelines): Iterable<Violation> {
  for (const sighting of sightingsOf(subscriber)) {
    const { key, at, uid } = sighting;
    const about = { who: subscriber.name, key, at };
    const wasSent = (of: string, fits: (write: Write) => boolean) =>
      timelines.get(of)?.some((write) => write.sentAt <= at && fits(write));
    if (sighting.type === "gone") {
      const wasEnded = wasSent(key, (write) => write.uid === uid && !admits(subscriber, write));
      if (!wasEnded) yield { ...about, rule: "false-gone", detail: `${uid} had not been deleted` };
      continue;
    }
    const wasWritten = (of: string, { step, uid }: State) =>
      wasSent(of, (write) => !write.gone && write.step === step && write.uid === uid);
    const { contract = "", joined } = sighting;
    if (
      !selects(subscriber, key, sighting) ||
      !wasWritten(key, sighting) ||
      (joined && !wasWritten(contract, joined))
    ) {
      yield { ...about, rule: "invented", detail: show(sighting) };
    }
  }
}

/**
 * Follows the subscriber's place in each object's timeline, and in that of the contract joined to it. An absence has no
 * step of its own, so it takes the earliest place that it could have.
 */
function* checkOrder(subscriber: Subscriber, timelines: Timelines): Iterable<Violation> {
  const places = new Map<string, number>();
  for (const sighting of sightingsOf(subscriber)) {
    const { key, at } = sighting;
    const about = { who: subscriber.name, key, at };
    const advance = function* (of: string, state: State | null, isAbsent): Iterable<Violation> {
      const place = places.get(`${key} ${of}`) ?? 0;
      const absence = () =>
        timelines.get(of)?.find((write) => write.step >= place && write.sentAt <= at && isAbsent(write))?.step;
      // A group can get the gone of a record that it never had, which still comes after that record's states.
      const mayBeUnborn = place === 0 && !(subscriber.group && of === key);
      const next = state?.step ?? (mayBeUnborn ? 0 : absence());
      if (next === undefined) yield { ...about, rule: "false-gone", detail: `${of} has existed since step ${place}` };
      else if (next < place) yield { ...about, rule: "backwards", detail: `${of} went from step ${place} to ${next}` };
      else places.set(`${key} ${of}`, next);
    };
    yield* advance(key, sighting.type === "live" ? sighting : null, (write) => !admits(subscriber, write));
    if (sighting.type === "live" && sighting.contract) {
      yield* advance(sighting.contract, sighting.joined ?? null, (write) => write.gone);
    }
  }
}

/** A key's version never falls, whoever leads, and rises whenever the record differs. */
function* checkVersions(subscriber: Subscriber): Iterable<Violation> {
  const latest = new Map<string, { version: bigint; state: string }>();
  for (const sighting of sightingsOf(subscriber)) {
    if (sighting.version === undefined) continue;
    const { key, at } = sighting;
    const [version, state] = [BigInt(sighting.version), show(sighting.type === "live" ? sighting : undefined)];
    const before = latest.get(key);
    if (before && (version < before.version || (version === before.version && state !== before.state))) {
      const detail = `${before.state} had ${before.version}, then ${state} had ${version}`;
      yield { rule: "version", who: subscriber.name, key, at, detail };
    }
    latest.set(key, { version, state });
  }
}

/** `synced` comes only with each record that existed at the last rest and has stayed since. */
function* checkSynced(subscriber: Subscriber, rests: readonly Rest[], timelines: Timelines): Iterable<Violation> {
  const held = new Set<string>();
  for (const item of subscriber.told) {
    if (item.type === "live") held.add(item.key);
    if (item.type === "gone") held.delete(item.key);
    if (item.type !== "synced") continue;
    const { at, source } = item;
    const rest = rests.findLast((rest) => rest.at < at);
    for (const [key, { step }] of rest ? expected(subscriber, rest) : []) {
      if (held.has(key) || (source && source !== partsOf(key).source)) continue;
      const hasLeft = timelines.get(key)?.some((w) => w.step > step && w.sentAt <= at && !admits(subscriber, w));
      if (!hasLeft) yield { rule: "synced-early", who: subscriber.name, key, at, detail: "it was not yet held" };
    }
  }
}

function* checkStatus({ name, workspaces, told }: Subscriber, { at }: Rest): Iterable<Violation> {
  for (const source of new Set(workspaces.map(sourceOf))) {
    const last = told.findLast((item) => !isSighting(item) && (item.source ?? source) === source);
    if (last?.type !== "synced") yield { rule: "stays-stale", who: name, at, detail: JSON.stringify(last ?? source) };
  }
}

function* checkEqual(subscriber: Subscriber, rest: Rest): Iterable<Violation> {
  const latest = new Map(sightingsOf(subscriber).map((sighting) => [sighting.key, sighting]));
  const wanted = expected(subscriber, rest);
  for (const key of new Set([...latest.keys(), ...wanted.keys()])) {
    const held = latest.get(key);
    const [has, should] = [show(held?.type === "live" ? held : undefined), show(wanted.get(key))];
    if (has !== should)
      yield { rule: "differs", who: subscriber.name, key, at: rest.at, detail: `${has}, not ${should}` };
  }
}

/**
 * Some member has had each record's latest state, and the deletion of each record that the group knew. A deletion may
 * be missing only if the group was told so and has been replayed. It has a place of its own in each source.
 */
function* checkGroup(members: Subscriber[], rest: Rest, before: Rest | undefined, timelines: Timelines) {
  const about = { who: `group ${members[0].group}`, at: rest.at };
  const since = before?.at ?? 0;
  const wanted = expected(members[0], rest);
  const had = groupBy(members.flatMap(sightingsOf), ({ key }) => key);
  for (const [key, state] of wanted) {
    if (had.get(key)?.some((sighting) => sighting.type === "live" && show(sighting) === show(state))) continue;
    yield { ...about, rule: "group-missed-state", key, detail: show(state) } satisfies Violation;
  }

  const wasReplayed = (source: string): boolean =>
    [...wanted.keys()].every((key) => partsOf(key).source !== source || had.get(key)?.some(({ at }) => at > since));
  for (const [key, sightings] of had) {
    const known = Math.max(...sightings.map((sighting) => (sighting.type === "live" ? sighting.step : 0)));
    const deletion = timelines.get(key)?.find((write) => write.step > known && !admits(members[0], write));
    if (wanted.has(key) || known === 0 || !deletion || deletion.sentAt < since) continue;
    if (sightings.some(({ type, at }) => type === "gone" && at >= deletion.sentAt)) continue;
    const { source } = partsOf(key);
    const wasTold = members.some((member) => repairedUntil(member, source) >= deletion.sentAt);
    if (wasTold && wasReplayed(source)) continue;
    const detail = `deleted at step ${deletion.step}; ${wasTold ? "told but not replayed" : "not told"}`;
    yield { ...about, rule: "group-missed-gone", key, detail } satisfies Violation;
  }
}

/** One member holds a record at a time, and its states come in order, whichever members get them. */
function* checkHolds(members: Subscriber[], rests: readonly Rest[], timelines: Timelines): Iterable<Violation> {
  const who = `group ${members[0].group}`;
  const holds = members.flatMap((member) => holdsOf(member, rests)).sort((a, b) => a.given.at - b.given.at);
  const open = new Map<string, Hold[]>();
  for (const hold of holds) {
    const { key, at } = hold.given;
    const earlier = (open.get(key) ?? []).filter(({ to }) => to > at);
    const other = earlier.find(({ member }) => member !== hold.member);
    if (other) {
      const detail = `${hold.member} got it while ${other.member} held it, from ${other.given.at} to ${other.to}`;
      yield { rule: "group-two-holders", who, key, at, detail };
    }
    open.set(key, [...earlier, hold]);
  }
  const asOne = { ...members[0], name: who, told: holds.map(({ given }) => given) };
  for (const violation of checkOrder(asOne, timelines)) yield { ...violation, rule: "group-backwards" };
}

/**
 * An attempt under way counts until its member was last heard from, since the report of its end may be on its way.
 *
 * A frozen member cannot abort. So an attempt counts only until the freeze if it aborted or died before the member was
 * awake again, and one that both began and aborted in that time does not count. Any other counts in full.
 */
function holdsOf({ name, told, attempts = [], freezes = [] }: Subscriber, rests: readonly Rest[]): Hold[] {
  const heardAt = Math.max(told.at(-1)?.at ?? 0, rests.findLast(({ present }) => present.includes(name))?.at ?? 0);
  return attempts.flatMap(({ given, end }) => {
    const to = end?.at ?? heardAt;
    const freeze = freezes.find(({ from, awakeAt = Number.POSITIVE_INFINITY }) => from <= to && to <= awakeAt);
    // Until its member is awake, an attempt under way may yet abort in time.
    const isExcused = freeze && (end ? end.by !== "return" : freeze.awakeAt === undefined);
    if (!isExcused) return [{ member: name, given, to }];
    return given.at < freeze.from ? [{ member: name, given, to: freeze.from }] : [];
  });
}

/** When the member's last spell from `repairing` to `synced` ended, or was last heard of. */
function repairedUntil({ told }: Subscriber, source: string): number {
  const reports = told.filter((item) => !isSighting(item) && (item.source ?? source) === source);
  const start = reports.findLastIndex(({ reason }) => reason === "repairing");
  if (start < 0) return Number.NEGATIVE_INFINITY;
  return (reports.slice(start).find(({ type }) => type === "synced") ?? told.at(-1)).at;
}

/** The records that a subscriber should hold, joined as the cluster has them. */
function expected(subscriber: Subscriber, { cluster }: Rest): Map<string, State & { joined?: State }> {
  const selected = Object.entries(cluster).filter(([key, state]) => selects(subscriber, key, state));
  return new Map(selected.map(([key, state]) => [key, { ...state, joined: cluster[state.contract ?? ""] }]));
}

function selects(subscriber: Subscriber, key: string, state: State): boolean {
  const { workspace, topic } = partsOf(key);
  return subscriber.topic === topic && subscriber.workspaces.includes(workspace) && admits(subscriber, state);
}

/** To a subscriber that filters by contract or by tier, an event that moves to another is gone. */
function admits({ contract, tier }: Subscriber, state: Partial<Write>): boolean {
  return !state.gone && (contract ?? state.contract) === state.contract && (tier ?? state.tier) === state.tier;
}

function show(state: (State & { joined?: State | null }) | undefined): string {
  if (!state) return "nothing";
  return `step ${state.step} (${state.uid} ${state.content})${state.joined ? ` with ${show(state.joined)}` : ""}`;
}

function isSighting(item: Subscriber["told"][number]): item is Sighting {
  return "key" in item;
}

function sightingsOf({ told }: Subscriber): Sighting[] {
  return told.filter(isSighting);
}

function timelinesOf({ writes }: History): Timelines {
  const inOrder = writes.toSorted((a, b) => a.step - b.step);
  return groupBy(inOrder, ({ key }) => key);
}

function groupBy<Item, Key>(items: Iterable<Item>, keyOf: (item: Item) => Key): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}
