// The writes that a worker can ask for. Embedded and remote writes both pass `encodeCommand` and `decodeCommand`.
import { z } from "zod";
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
const eventRefSchema = requestObject(eventRef);
const contractRefSchema = requestObject({ name, uid });
const newEventSchema = requestObject({ name, labels: stringMapSchema.optional(), spec: contractEventSpecSchema });

/** Names an event. With `uid`, a write never lands on a later event of the same name. */
export type EventRef = z.infer<typeof eventRefSchema>;
export type ContractRef = z.infer<typeof contractRefSchema>;
export type NewEvent = z.infer<typeof newEventSchema>;

/** The body of each verb's request. No other field is admitted: the subject alone says where a write goes. */
export const COMMAND_SCHEMAS = {
  create: newEventSchema.describe("Creates the event, unless its name is taken."),
  apply: newEventSchema.describe("Creates the event, or replaces its spec and the labels that the bus set."),
  delete: eventRefSchema.describe("Deletes the event. Succeeds if it is not there."),
  "set-owner": requestObject({ ...eventRef, contract: contractRefSchema }).describe("Adds a contract to its owners."),
  "set-status": requestObject({ ...eventRef, status: contractEventStatusSchema }).describe(
    "Replaces its whole status.",
  ),
};

export type Verb = keyof typeof COMMAND_SCHEMAS;
export const VERBS = Object.keys(COMMAND_SCHEMAS) as Verb[];
const CHECKS = new Map(VERBS.map((verb) => [verb, nullTolerantChecker(COMMAND_SCHEMAS[verb])]));

/** A write, as its verb and the JSON body of its request. */
export type Command = { [V in Verb]: { verb: V; body: z.infer<(typeof COMMAND_SCHEMAS)[V]> } }[Verb];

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
    return Buffer.from(JSON.stringify(body));
  } catch (cause) {
    throw new CommandError("invalid", `the request cannot be written as JSON: ${messageOf(cause)}`, { cause });
  }
}

/** Throws a CommandError for a body that is malformed or past a limit. */
export function decodeCommand(verb: Verb, payload: Uint8Array): Command {
  return { verb, body: decodeBody(payload, COMMAND_LIMITS, (body) => CHECKS.get(verb)?.(body)) } as Command;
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
