import { setTimeout as delay } from "node:timers/promises";
import { checkRest } from "./checker.ts";
import { gatewayCoverage, hasOverlapsFor } from "./coverage.ts";
import { BROKER_FAULTS, CLUSTER_FAULTS, FAULTS } from "./faults.ts";
import { GATEWAY_KINDS, now } from "./history.ts";
import { patiently } from "./patiently.ts";
import type { Random } from "./random.ts";
import { SLOW_GROUPS } from "./subscriptions.ts";
import { SOURCES, type World } from "./world.ts";

/** Short enough that a lease runs out, a watch ends and a gone is swept within one fault. */
export const SHORT_TIMING = { leaseTtlMs: 2_000, watchTimeoutMs: 2_000, goneTtlMs: 2_000 };

const FAULTS_A_ROUND = 11;
const LONGEST_GAP_MS = 2_000;
/** Longer than a leader or a subscriber takes between two checks. */
const NOTICE_MS = 3_000;
/** For each kind of the gateways' subscribers, before a gateway is killed under them. */
const LEAST_MOVES = 4;
const EVERY_FAULT = { ...FAULTS, ...CLUSTER_FAULTS };

export type FaultName = keyof typeof EVERY_FAULT;

export function faultsFor(nodes: number): FaultName[] {
  return Object.keys(nodes === 1 ? FAULTS : EVERY_FAULT) as FaultName[];
}

/**
 * Deals from shuffled decks, so that no fault comes again until each has come. NATS can take most of a round to recover,
 * so every other round keeps its faults for last, and the others meet a bus that works.
 */
export function plan(random: Random, count: number, nodes: number): FaultName[][] {
  const deck = faultsFor(nodes);
  const dealt: FaultName[] = [];
  while (dealt.length < count) dealt.push(...random.shuffled(deck));
  const rounds: FaultName[][] = [];
  for (let at = 0; at < count; at += FAULTS_A_ROUND) rounds.push(dealt.slice(at, Math.min(count, at + FAULTS_A_ROUND)));
  const isOfNats = (name: FaultName) => Number(name in BROKER_FAULTS || name in CLUSTER_FAULTS);
  return rounds.map((round, index) => (index % 2 === 0 ? round : round.sort((a, b) => isOfNats(a) - isOfNats(b))));
}

/**
 * Injects faults that overlap, while the writers work. They stop before the last fault has ended, so that few later
 * writes can mend what the bus lost.
 */
export async function playRound(world: World, random: Random, names: readonly FaultName[]): Promise<void> {
  const stopWriting = world.writers.churn(random.fork());
  // The faults may keep every write of this round from the groups until the writers have stopped.
  if (world.options.hasSlowGroups) await patiently(() => hasOverlapsFor(names.length, world.history, SLOW_GROUPS));
  const claims = new Map<object, Promise<unknown>>();
  const injected: Promise<void>[] = [];
  for (const name of names) {
    const injection = inject(world, random.fork(), name, claims);
    injection.catch(() => {});
    injected.push(injection);
    await delay(random.between(100, LONGEST_GAP_MS));
  }
  const allButOne = new Promise<void>((resolve) => {
    let left = injected.length;
    for (const injection of injected) injection.catch(() => {}).then(() => --left <= 1 && resolve());
  });
  await allButOne;
  await stopWriting();
  await Promise.all(injected);
}

export async function inject(world: World, random: Random, name: FaultName, claims = new Map()): Promise<void> {
  let from = now();
  let release = () => {};
  const ended = new Promise<void>((resolve) => {
    release = resolve;
  });
  const claim = async (...parts: object[]) => {
    const earlier = parts.map((part) => claims.get(part));
    for (const part of parts) claims.set(part, ended);
    await Promise.all(earlier);
    from = now();
  };
  try {
    await EVERY_FAULT[name]({ world, random, claim });
  } catch (cause) {
    throw new Error(`cannot inject or end the fault "${name}": ${cause}`, { cause });
  } finally {
    world.history.faults.push({ name, from, to: now() });
    release();
  }
}

/**
 * Faults that overlap keep the gateways stale for most of the time. So this kills one under a healthy bus, until that has
 * broken off a replay. It waits for the gateways' subscribers alone, since the slow groups take long to rest.
 */
export async function killGatewayAlone(world: World, random: Random): Promise<void> {
  const { history, writers } = world;
  const stopWriting = writers.churn(random.fork());
  try {
    await patiently(() => GATEWAY_KINDS.every((kind) => gatewayCoverage(history, kind).resumedMoves >= LEAST_MOVES));
    await patiently(async () => {
      await inject(world, random.fork(), "gateway killed mid-replay");
      return gatewayCoverage(history, "event-stream").brokenReplays > 0;
    });
  } finally {
    await stopWriting();
  }
  const cluster = await writers.list();
  const names = () => history.subscribers.filter(({ kind }) => GATEWAY_KINDS.includes(kind)).map(({ name }) => name);
  await patiently(async () => {
    const found = checkRest(history, await world.moment(cluster)).filter(({ who }) => names().includes(who));
    if (found.length > 0) throw new Error(`a gateway's subscriber does not recover: ${JSON.stringify(found[0])}`);
  });
}

/** A rest can come before anyone has noticed the last fault. This one waits until the stream has stopped moving. */
export async function restFully(world: World): Promise<boolean> {
  await patiently(async () => {
    const before = await world.broker.lastSequence();
    await delay(NOTICE_MS);
    await world.served();
    return before === (await world.broker.lastSequence());
  });
  return world.rest();
}

/** Stops a leader while nothing changes, and records how many messages its successor stores. */
export async function takeOverIdly(world: World): Promise<void> {
  const { broker, history } = world;
  const before = await broker.lastSequence();
  const { leader, at } = world.lastTerm(SOURCES[0]);
  await leader.stop("SIGTERM");
  await patiently(() => world.lastTerm(SOURCES[0]).at > at);
  await world.served();
  history.idleTakeovers.push((await broker.lastSequence()) - before);
}
