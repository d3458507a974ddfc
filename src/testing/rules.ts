// The rules for the arguments of a test bus's calls.
import { z } from "zod";
import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { LEADER_REASONS } from "../../api/status.ts";
import { listOf, logger, oneOf, text } from "../../internal/input/option-rules.ts";
import { contractFieldsRule } from "../../internal/topics/contracts/contract-fields.ts";
import { declareRule, kindsRule } from "../../internal/topics/declared/declaration.ts";
import { eventSchemaOf } from "./event-crd.ts";

const eventCrd = z.custom(
  (manifest) => eventSchemaOf(manifest) !== undefined,
  `must be the parsed CRD or APIResourceSchema of ${CONTRACT_EVENTS.kind}, with the version ${CONTRACT_EVENTS.version}`,
);

export const TEST_BUS_RULES = {
  eventCrd,
  contractFields: contractFieldsRule,
  kinds: kindsRule,
  declare: declareRule,
  workersMode: oneOf(["pod", "container"]),
  logger,
};

/** The topics check the rest of an object, as they do on a real bus. */
export const manifest = z.looseObject(
  { kind: text, metadata: z.looseObject({ name: text }, "must be an object with a name") },
  "must be a manifest, with a kind and metadata",
);

/** Leaves out `repairing`, since a test bus has no stream to repair. */
export const outageReason = oneOf(LEADER_REASONS.filter((reason) => reason !== "repairing"));

export const segmentNames = listOf(z.string("must be text"));
