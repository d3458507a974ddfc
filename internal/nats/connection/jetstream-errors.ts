import { JetStreamApiError } from "@nats-io/jetstream";
import { NoRespondersError } from "@nats-io/transport-node";
import { z } from "zod";
import { ContractBusError } from "../../../api/errors.ts";
import { causeOf } from "./errors.ts";
import { isNotEnabledError } from "./nats-internals.ts";

const CODES = {
  "not-enabled": [10039, 10076],
  "no-stream": [10059],
  "no-consumer": [10014],
  "consumer-exists": [10013, 10148],
  "too-many-consumers": [10026],
  "inactive-too-long": [10153],
  "too-many-streams": [10027],
  "name-taken": [10058],
  "has-body": [10038],
  "store-failed": [10077],
  /** The server's store, and the account's. */
  "store-full": [10023, 10002],
  "wrong-stream": [10060],
  "subjects-taken": [10065],
  "no-message": [10037, 10043, 10057],
  /** The second code is a clustered stream's answer while another write to the subject is under way. */
  "wrong-sequence": [10071, 10164],
  /** The stream that was asked for can never be made on this server or account. */
  "unfit-settings": [10074, 10113, 10120, 10122],
};

const NOT_ENABLED =
  "the bus's NATS account needs JetStream, and globs work only in that account; another gets only what it imports";

export const ACCOUNT_FULL =
  "the account's JetStream store is full; free space in it, or raise the account's storage limit";

const SMALLER_STREAM = "or give a smaller --stream-max-bytes";

/** For each limit that JetStream can refuse a request for, what it means and how to mend it. */
const LIMITS: Readonly<Record<number, string>> = {
  10002: ACCOUNT_FULL,
  10005: `too few nodes can hold the stream; bring nodes back, lower --stream-replicas, ${SMALLER_STREAM}`,
  10023: "the server's JetStream store is full; free space in it, or raise max_file_store or max_memory_store",
  10026: "raise max_consumers on the stream or the account, since each subscription and each group takes one",
  10027: "the bus needs two streams; raise the account's max_streams",
  10028: `the memory store is full or reserved; raise max_memory_store or the account's max_mem, ${SMALLER_STREAM}`,
  10047: `the file store is full or reserved; raise max_file_store or the account's max_file, ${SMALLER_STREAM}`,
  10054: "raise the stream's max_msg_size",
  10074: "this JetStream is no cluster; use --stream-replicas 1",
  10077: "the stream is full, or its disk fails; raise --stream-max-bytes or the stream's max_msgs, or check the disk",
  10113: "give --stream-max-bytes, such as 128MiB",
  10120: "the account has no tier for this number of copies; change --stream-replicas, or add the tier",
  10122: "give a smaller --stream-max-bytes",
};

/** The `error` of a reply from JetStream, for the requests that do not go through the JetStream client. */
export const apiErrorSchema = z.object({ code: z.number(), err_code: z.number(), description: z.string() }).optional();

/** The stream contradicts itself, as its file store can after a crash. */
export class DamageError extends ContractBusError {}

/** A consumer refused a pull request that exceeds one of its limits. */
export class PullRefusedError extends ContractBusError {}

export function isJetStreamCode(code: number | undefined, kind: keyof typeof CODES): boolean {
  return code !== undefined && CODES[kind].includes(code);
}

export function isJetStreamError(error: unknown, kind: keyof typeof CODES): boolean {
  return isJetStreamCode(causeOf(error, JetStreamApiError)?.code, kind);
}

export function isJetStreamLimit(error: unknown): boolean {
  return (causeOf(error, JetStreamApiError)?.code ?? 0) in LIMITS;
}

/** Whether a write was refused for want of room, in the server's store, the account's or the stream. */
export function isStoreFull(error: unknown): boolean {
  const refusal = causeOf(error, JetStreamApiError);
  if (isJetStreamCode(refusal?.code, "store-failed")) return /maximum (bytes|messages)/.test(refusal?.message ?? "");
  return isJetStreamCode(refusal?.code, "store-full");
}

/** Says what JetStream refused, and the remedy. Returns undefined for any other error, such as a timeout. */
export function jetStreamRefusal(error: unknown): string | undefined {
  if (error instanceof PullRefusedError) return error.message;
  const refusal = causeOf(error, JetStreamApiError);
  if (refusal) {
    const remedy = isJetStreamCode(refusal.code, "not-enabled") ? NOT_ENABLED : LIMITS[refusal.code];
    return [`JetStream refused a request (${refusal.message})`, remedy ?? []].flat().join(": ");
  }
  const subject = causeOf(error, NoRespondersError)?.subject;
  if (!subject?.startsWith("$JS.") && !isNotEnabledError(error)) return undefined;
  if (subject !== undefined && !subject.startsWith("$JS.")) {
    return (
      `no stream takes a write to ${subject}: if that lasts, check that the stream has a leader, ` +
      "and that no leaf node keeps the bus's subjects back, as with deny_exports"
    );
  }
  return (
    "no JetStream answers: check that it is on and has started. " +
    "Behind a leaf node, check the link to the hub, that the hub's JetStream has a domain, and that --js-domain names it"
  );
}

/** Resolves with undefined if the request fails with this kind of error. */
export async function unless<Value>(kind: keyof typeof CODES, request: Promise<Value>): Promise<Value | undefined> {
  try {
    return await request;
  } catch (error) {
    if (isJetStreamError(error, kind)) return undefined;
    throw error;
  }
}
