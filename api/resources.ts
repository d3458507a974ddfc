// The two contract kinds. Their upstream schemas change often, so these state types and little else:
// unknown fields and enum values pass through, and almost nothing is required.
import * as z from "zod";
import { anyObjectSchema, conditionSchema, int64Schema, type Resource } from "./kubernetes.ts";

const GROUP_VERSION = { group: "socialweb.computer", version: "v1alpha1" };
export const CONTRACT_API_VERSION = `${GROUP_VERSION.group}/${GROUP_VERSION.version}`;
export const CONTRACT_EVENTS: Resource = { ...GROUP_VERSION, plural: "contractevents", kind: "ContractEvent" };
export const COMPUTE_CONTRACTS: Resource = { ...GROUP_VERSION, plural: "computecontracts", kind: "ComputeContract" };

const text = z.string().optional();
const integer = int64Schema.optional();
const flag = z.boolean().optional();
const texts = z.array(z.string()).optional();
const conditions = z.array(conditionSchema).optional();
const localRef = z.looseObject({ name: text }).optional();
const strongRef = z.looseObject({ uri: text, cid: text }).optional();
const openEnum = (...known: string[]): typeof text => text.describe(`Known values: ${known.join(", ")}.`);

export const contractEventSpecSchema = z.looseObject({
  contractRef: localRef.describe("The ComputeContract, in the same workspace, that this event belongs to."),
  nsid: text.describe("The event's type, such as com.publicdomainrelay.temp.compute.events.guest.publicKey."),
  direction: text.describe("outbound (also when absent) or inbound."),
  kind: openEnum("age-x25519", "offer", "answer"),
  tag: text.describe("The tunnel that this event is about."),
  key: text.describe("A public key."),
  ciphertext: text.describe("An age-armoured payload."),
  recipientRef: localRef.describe("The event that holds the recipient's key."),
  inReplyTo: strongRef,
  r2Start: z.looseObject({ name: text }).optional(),
});
export type ContractEventSpec = z.infer<typeof contractEventSpecSchema>;

export const contractEventStatusSchema = z.looseObject({
  observedGeneration: integer,
  phase: openEnum("Pending", "Published", "Submitted", "Received", "Failed"),
  message: text,
  record: strongRef,
  event: strongRef,
  submit: z
    .looseObject({ endpoint: text, attempts: integer, lastAttemptAt: text, submittedAt: text, lastError: text })
    .optional(),
  conditions,
});
export type ContractEventStatus = z.infer<typeof contractEventStatusSchema>;

export const contractEventSchema = anyObjectSchema.extend({
  spec: contractEventSpecSchema.optional(),
  status: contractEventStatusSchema.optional(),
});
export type ContractEvent = z.infer<typeof contractEventSchema>;

const computeContractSpecSchema = z.looseObject({
  vmName: text,
  computeKind: openEnum("vm", "deno"),
  cpus: integer,
  mem: text.describe("A quantity, such as 2Gi."),
  ownerDid: text,
  userData: text,
  bidderDids: texts,
  denyBidderDids: texts,
  sshAuthorizedKeys: texts,
  release: flag,
  releaseRequestedAt: text,
  ttlSecondsAfterFinished: integer,
  tunnels: z
    .array(z.looseObject({ tag: text, port: integer, transport: openEnum("opentunnel", "webrtc"), server: text }))
    .optional(),
});

const computeContractStatusSchema = z.looseObject({
  observedGeneration: integer,
  phase: openEnum("Pending", "Requesting", "Held", "Releasing", "Released", "Failed"),
  message: text,
  conditions,
  contract: z
    .looseObject({
      phase: openEnum("requested", "rfp_submitted", "winner_selected", "accepted", "receipt", "network", "released"),
      outcome: openEnum(
        "no_bids",
        "bids_denied",
        "policy_rejected",
        "returned",
        "receipt_invalid",
        "network_timeout",
        "complete",
      ),
      winner: z.looseObject({ did: text }).optional(),
      accept: strongRef,
      receipt: strongRef,
      vmAddress: text,
    })
    .optional(),
});

export const computeContractSchema = anyObjectSchema.extend({
  spec: computeContractSpecSchema.optional(),
  status: computeContractStatusSchema.optional(),
});
export type ComputeContract = z.infer<typeof computeContractSchema>;
