// The writes that a worker can ask for. Embedded and remote writes both pass `encodeCommand` and `decodeCommand`.

import * as z from "zod";
import { nullTolerantChecker } from "./check.ts";
import { AlreadyExistsError, COMMAND_ERROR_CODES, CommandError, messageOf } from "./errors.ts";
import { isObjectName, stringMapSchema } from "./kubernetes.ts";
import { decodeBody, MAX_MESSAGE_LENGTH } from "./request-body.ts";
import {
  type ContractEvent,
  contractEventSchema,
  contractEventSpecSchema,
  contractEventStatusSchema,
} from "./resources.ts";
import { validTraceparent } from "./traces.ts";
import { requestObject } from "./unknown-keys.ts";

export const COMMAND_LIMITS = {
  /** The size of a request's JSON. It is four times the largest ciphertext that the CRD admits. */
  bytes: 256 * 1024,
  /** How deeply objects and arrays may nest, counting the body itself. */
  depth: 32,
  /** One workspace may send `burst` requests over NATS at once, and is then held to a rate. */
  burst: 500,
  perSecond: 100,
  /** How long the bus works on one write before it gives up with `unavailable`. */
  deadlineMs: 10_000,
} as const;

const name = z.string().max(253).refine(isObjectName, "Invalid name: expected lower-case letters, digits, - and .");
const uid = z.string().min(1).max(128);

const eventRef = {
  name,
  uid: uid.optional().describe("With it, the write never lands on a later event of the same name."),
};
const ifVersion = z
  .string()
  .min(1)
  .max(128)
  .optional()
  .describe("The event's resourceVersion. If the event has another by now, the write fails with conflict.");
const versionedRef = { ...eventRef, ifVersion };
const eventRefSchema = requestObject(eventRef);
const versionedRefSchema = requestObject(versionedRef);
const contractRefSchema = requestObject({ name, uid });

const newEvent = {
  name,
  labels: stringMapSchema.optional(),
  annotations: stringMapSchema.optional(),
  owner: contractRefSchema.optional().describe("A ComputeContract to add to the event's owners."),
  spec: contractEventSpecSchema,
};
const createdEventSchema = requestObject({
  ...newEvent,
  status: contractEventStatusSchema.optional().describe("Subscribers first see the event with this status."),
});
const appliedEventSchema = requestObject({ ...newEvent, ifVersion });

/** Names an event. With `uid`, a write never lands on a later event of the same name. */
export type EventRef = z.infer<typeof eventRefSchema>;
/** With `ifVersion`, a write fails with `conflict` unless that is the event's `resourceVersion`. */
export type VersionedRef = z.infer<typeof versionedRefSchema>;
export type ContractRef = z.infer<typeof contractRefSchema>;
/** What both `create` and `apply` take. */
export type NewEvent = z.infer<z.ZodObject<typeof newEvent>>;
export type CreatedEvent = z.infer<typeof createdEventSchema>;
export type AppliedEvent = z.infer<typeof appliedEventSchema>;

/** The body of each verb's request. No other field is admitted: the subject alone says where a write goes. */
export const COMMAND_SCHEMAS = {
  create: createdEventSchema.describe("Creates the event, unless its name is taken."),
  apply: appliedEventSchema.describe(
    "Creates the event, or replaces its spec and the labels and annotations that the bus set.",
  ),
  delete: versionedRefSchema.describe("Deletes the event. Succeeds if it is not there."),
  "set-owner": requestObject({ ...eventRef, contract: contractRefSchema }).describe("Adds a contract to its owners."),
  "set-status": requestObject({ ...versionedRef, status: contractEventStatusSchema }).describe(
    "Replaces its whole status.",
  ),
};

export type Verb = keyof typeof COMMAND_SCHEMAS;
export const VERBS = Object.keys(COMMAND_SCHEMAS) as Verb[];
const CHECKS = new Map(VERBS.map((verb) => [verb, nullTolerantChecker(COMMAND_SCHEMAS[verb])]));

/** A write, as its verb, the JSON body of its request, and the writer's trace context. */
export type Command = { [V in Verb]: { verb: V; body: z.infer<(typeof COMMAND_SCHEMAS)[V]> } }[Verb] & {
  traceparent?: string | undefined;
};

export const commandReplySchema = z.object({
  event: contractEventSchema.optional().describe("The event as written. Absent after a delete or an error."),
  error: z
    .object({
      code: z.enum(COMMAND_ERROR_CODES),
      message: z.string(),
      event: contractEventSchema.optional().describe("With already-exists: the event that holds the name."),
    })
    .optional(),
});
export type CommandReply = z.infer<typeof commandReplySchema>;

export function isVerb(text: string): text is Verb {
  return Object.hasOwn(COMMAND_SCHEMAS, text);
}

export function encodeCommand({ body }: Command): Uint8Array {
  try {
    return new TextEncoder().encode(JSON.stringify(body));
  } catch (cause) {
    throw new CommandError("invalid", `the request cannot be written as JSON: ${messageOf(cause)}`, { cause });
  }
}

/** Throws a CommandError for a body that is malformed or past a limit. An invalid trace context is ignored. */
export function decodeCommand(verb: Verb, payload: Uint8Array, traceparent?: string): Command {
  const body = decodeBody(payload, COMMAND_LIMITS, (given) => CHECKS.get(verb)?.(given));
  return { verb, body, traceparent: validTraceparent(traceparent) } as Command;
}

/** The error of a write whose `ifVersion` does not hold. */
export function otherVersion({ name, ifVersion }: VersionedRef): CommandError {
  return new CommandError("conflict", `ContractEvent "${name}" is not at version ${JSON.stringify(ifVersion)}`);
}

export function errorReply(error: CommandError): CommandReply {
  const event = error instanceof AlreadyExistsError ? error.event : undefined;
  return { error: { code: error.code, message: error.message.slice(0, MAX_MESSAGE_LENGTH), event } };
}

/** Returns the event of a reply, or throws the reply's error. */
export function resultOf({ event, error }: CommandReply): ContractEvent | undefined {
  if (!error) return event;
  throw error.event ? new AlreadyExistsError(error.event) : new CommandError(error.code, error.message);
}
