// Removes what is no longer served. Only a source's leader may write its records, so a live leader is asked to do it,
// and where there is none, the caller takes the lease.

import { hostname } from "node:os";
import pMap from "p-map";
import { ContractBusError } from "../../../api/errors.ts";
import { isGoneDigest } from "../../../api/messages.ts";
import { type ForgetRequest, type Forgotten, forgottenSchema } from "../../../api/operations.ts";
import { type Claim, claimCovers, Glob } from "../../../api/workspaces.ts";
import { childController, eachInSlices, pause } from "../../async/index.ts";
import { askLeader, askReport } from "../connection/ask-leader.ts";
import { unless } from "../connection/jetstream-errors.ts";
import type { Link } from "../connection/link.ts";
import { LEASE_TIMING, Lease, termAfter } from "../election/lease.ts";
import { LeaseBucket, type LeaseEntry } from "../election/lease-bucket.ts";
import { forgetSourceInGroups } from "../groups/admin.ts";
import { Ledger, type StoredMessage, seenOf } from "../integrity/ledger.ts";
import { Sequences } from "../integrity/sequences.ts";
import { Encoder } from "../publish/encoder.ts";
import type { WriteContext } from "../publish/subject-writes.ts";
import { sweep } from "../publish/sweeper.ts";
import type { Term } from "../publish/term.ts";
import { Writer } from "../publish/writer.ts";
import type { Delivery } from "../stream/delivery.ts";
import { findStream, readEpoch } from "../stream/stream.ts";
import { Tail } from "../stream/tail.ts";

const LEADER_TIMEOUT_MS = 120_000;
const LEASE_TTL_MS = 10_000;
const WINDOW = 256;

/** The leader's side. Changes nothing if any of the records is still served. */
export async function forgetAsLeader(
  term: Pick<Term, "leader" | "serves" | "writing">,
  request: ForgetRequest,
): Promise<Forgotten> {
  const { writing } = term;
  if (!writing) {
    throw new ContractBusError(
      "the source's leader has not reached its cluster yet: try again once it has, or stop it",
    );
  }
  const messages = await select(writing.ledger, request);
  await eachInSlices(messages, ({ topic, workspace }) => {
    if (!term.serves(topic, workspace)) return;
    throw new ContractBusError(
      `${term.leader} still serves ${topic} of ${JSON.stringify(workspace)}: ` +
        "take that out of its --topics or --workspaces first, or forget less",
    );
  });
  if (!request.dryRun) await writeGones(writing, messages);
  return countOf(messages);
}

/** The caller's side. Without `topics` or `workspaces`, the source's name and claim are freed too. */
export async function forget(
  link: Link,
  source: string,
  request: ForgetRequest,
  goneTtlMs: number,
): Promise<Forgotten> {
  const isWhole = !request.topics && !request.workspaces;
  const report = await askReport(link, source);
  if (report && isWhole) throw stillLed(source, report.leader);
  if (report) {
    const options = { body: request, timeoutMs: LEADER_TIMEOUT_MS };
    const forgotten = await askLeader(link, link.subjects.sourceForget(source), forgottenSchema, options);
    if (!forgotten) throw new ContractBusError("the source's leader stopped answering: run this again");
    return forgotten;
  }

  const ending = childController();
  const bucket = new LeaseBucket(link);
  let lease: Lease | undefined;
  try {
    const entry = await bucket.read(source);
    if (entry?.record) await awaitLapse(bucket, entry, ending.signal);
    let ledger = await readLedger(link, source, ending.signal);
    if (!entry?.record && ledger.size === 0) throw await unknownSource(bucket, source);
    if (request.dryRun) return countOf(await select(ledger, request));

    lease = await takeLease(bucket, source, entry);
    const epoch = (await unless("no-stream", readEpoch(link)))?.epoch ?? "none";
    ledger = await readLedger(link, source, ending.signal);
    const messages = await select(ledger, request);
    const { cluster = "", term } = lease.record;
    const encoder = new Encoder({ source, cluster, term }, Number.POSITIVE_INFINITY);
    const writer = new Writer(link, new Sequences(0, () => {}), ending.signal);
    await writeGones({ link, ledger, encoder, writer, isLeading: lease.isHeld.bind(lease) }, messages);
    await sweep(link, ledger, { goneTtlMs, epoch }, ending.signal);
    await lease.release();
    if (isWhole) await forgetSourceInGroups(link, source);
    if (isWhole || !entry?.record) await freeName(bucket, lease);
    return countOf(messages);
  } finally {
    await lease?.release();
    ending.abort();
  }
}

async function select(ledger: Ledger, { topics, workspaces }: ForgetRequest): Promise<StoredMessage[]> {
  const globs = workspaces?.map((pattern) => new Glob(pattern));
  const chosen = new Map<string, boolean>();
  const isChosen = (workspace: string): boolean => {
    if (!chosen.has(workspace)) chosen.set(workspace, globs?.some((glob) => glob.matches(workspace)) ?? true);
    return chosen.get(workspace) === true;
  };
  const selected: StoredMessage[] = [];
  await eachInSlices(ledger.all(), (stored) => {
    const { digest, topic, workspace } = stored;
    if (!isGoneDigest(digest) && (topics?.includes(topic) ?? true) && isChosen(workspace)) selected.push(stored);
  });
  return selected;
}

function countOf(messages: readonly StoredMessage[]): Forgotten {
  return { records: messages.length, workspaces: new Set(messages.map(({ workspace }) => workspace)).size };
}

/** Each record is replaced by a gone, so that subscribers and groups hear of it. */
async function writeGones(context: WriteContext, messages: readonly StoredMessage[]): Promise<void> {
  const { link, ledger, encoder, writer, isLeading } = context;
  const write = async (stored: StoredMessage): Promise<void> => {
    if (!isLeading())
      throw new ContractBusError("the source's lease could not be renewed part of the way: run this again");
    const gone = encoder.gone(stored, stored.uid);
    const sequence = await writer.write(link.subjects.state(stored), stored.sequence, encoder.message(gone));
    if (sequence === undefined) throw new ContractBusError("another wrote to the source's records: run this again");
    ledger.put(stored, sequence, gone.digest, gone.uid, Date.now());
  };
  await pMap(messages, write, { concurrency: WINDOW });
  // Subscribers of the watch do not read those gones, and no leader vouches for these workspaces.
  const subjects = new Set(messages.map(({ workspace, topic }) => link.subjects.forgotten(workspace, topic)));
  for (const subject of subjects) link.connection.publish(subject);
}

/** A leader that does not answer may still be alive, so this waits for its lease to run out. Throws if it is renewed. */
async function awaitLapse(bucket: LeaseBucket, { record, revision }: LeaseEntry, signal: AbortSignal): Promise<void> {
  if (!record?.holder) return;
  const lapsesAt = performance.now() + record.ttlMs * LEASE_TIMING.expire;
  while (performance.now() < lapsesAt) {
    await pause(record.ttlMs * LEASE_TIMING.poll, signal);
    const now = await bucket.read(record.source);
    if (now?.revision !== revision) throw stillLed(record.source, now?.record?.holder ?? record.holder);
  }
}

async function takeLease(bucket: LeaseBucket, source: string, entry: LeaseEntry | undefined): Promise<Lease> {
  if (!entry) throw new ContractBusError("the bus's lease bucket is missing: run `contractbus serve` once to make it");
  const { claim = clusterClaim(source), cluster, endpoints } = entry.record ?? {};
  const holder = `forget on ${hostname()}`;
  const record = { source, claim, cluster, endpoints, holder, term: termAfter(entry.record), ttlMs: LEASE_TTL_MS };
  const sentAt = performance.now();
  const revision = await bucket.write(record, entry.revision);
  if (revision === undefined) throw stillLed(source, "a replica that has just started");
  return new Lease(bucket, record, revision, sentAt);
}

async function freeName(bucket: LeaseBucket, { record: { source, term } }: Lease): Promise<void> {
  const entry = await bucket.read(source);
  if (entry?.record?.term !== term) throw stillLed(source, entry?.record?.holder ?? "another replica");
  await bucket.delete(source, entry.revision);
}

/** Reads the messages that name the source or lie in a workspace that it alone claims. With no lease, it counts as a cluster. */
async function readLedger(link: Link, source: string, signal: AbortSignal): Promise<Ledger> {
  const sources = await new LeaseBucket(link).list();
  const claim = sources.find((record) => record.source === source)?.claim ?? clusterClaim(source);
  const others = sources.filter((record) => record.source !== source);
  const owns = (workspace: string): boolean =>
    claimCovers(claim, workspace) && !others.some((other) => claimCovers(other.claim, workspace));
  const ledger = new Ledger({ name: source, owns });
  if (!(await findStream(link))) return ledger;
  const receive = (delivery: Delivery): void => {
    const address = link.subjects.parseState(delivery.message.subject);
    if (address) ledger.load(address, seenOf(delivery));
  };
  await Tail.readAll(link, { filter: link.subjects.allState, headersOnly: true, receive }, signal);
  return ledger;
}

function clusterClaim(name: string): Claim {
  return { kind: "kubernetes", name };
}

function stillLed(source: string, leader: string): ContractBusError {
  return new ContractBusError(
    `${JSON.stringify(source)} is still served, by ${leader}: stop every replica that serves it, or take it out of their settings`,
  );
}

async function unknownSource(bucket: LeaseBucket, source: string): Promise<ContractBusError> {
  const names = (await bucket.list()).map((record) => record.source);
  const known =
    names.length > 0
      ? `its sources are ${names.join(", ")}`
      : "it has none at all, so check --bus, and --js-domain behind a leaf node";
  return new ContractBusError(`the bus has no source ${JSON.stringify(source)}: ${known}`);
}
