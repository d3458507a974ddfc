import { z } from "zod";
import { messageOf, UsageError } from "../../../api/errors.ts";
import { didYouMean } from "../../../api/nearest.ts";
import { either, listOf, text } from "../../input/option-rules.ts";
import { fieldTreeOf, pick } from "../field-tree.ts";

const PRESETS = ["all", "requester"] as const;

/**
 * Dotted paths to add to the default allow-list. A path runs through arrays. A preset stands alone or among the paths:
 * `requester` adds what a requester reads, and `all` lifts the list.
 */
export type ContractFields = readonly string[] | (typeof PRESETS)[number];

const under = (parent: string, ...fields: string[]): string[] => fields.map((field) => `${parent}.${field}`);

/** Leaves out free text, ways to reach the guest, and pointers to secrets. */
const DEFAULT_FIELDS = [
  "apiVersion",
  "kind",
  ...under("metadata", "name", "namespace", "uid", "generation", "labels", "creationTimestamp", "deletionTimestamp"),
  ...under("spec", "vmName", "computeKind", "cpus", "mem", "ownerDid"),
  ...under("spec", "release", "releaseRequestedAt", "ttlSecondsAfterFinished"),
  ...under("spec.tunnels", "tag", "port", "transport"),
  ...under("status", "observedGeneration", "phase", "conditions", "chosen"),
  ...under("status.contract", "phase", "outcome", "winner", "accept", "receipt", "timestamps"),
];

/** A requester needs these to start an agent, hand over secrets and reach the guest. */
const REQUESTER_FIELDS = [
  ...under("spec", "agent", "secretsRef", "association", "nodeJoin"),
  "status.grant",
  ...under("status.contract", "secretsRequested", "networks"),
];

/** The paths that the bus itself names. A CRD that keeps unknown fields need not declare them. */
export const NAMED_FIELDS: readonly string[] = [...DEFAULT_FIELDS, ...REQUESTER_FIELDS];

/** These limits keep an explanation small enough to send, even if a contract has very many or very long field names. */
const MAX_WITHHELD = { paths: 100, length: 200 };

/** No object that the bus reads nests more deeply than this. */
const FIELD_PATH = /^(metadata|spec|status)(\.[^.\s[\]*]+){0,100}$/;

export const contractFieldsRule: z.ZodType<ContractFields> = either(
  (value) => typeof value === "string",
  z.enum(PRESETS, "must be a list of paths, or all, or requester"),
  listOf(text).superRefine((fields, context) => {
    try {
      addedPaths(fields);
    } catch (error) {
      context.addIssue({ code: "custom", message: `is wrong: ${messageOf(error)}` });
    }
  }),
);

/** The paths that the setting adds to the default, with its presets written out; undefined if it lifts the list. */
export function addedPaths(extra: ContractFields = []): string[] | undefined {
  const fields = [extra].flat();
  if (fields.includes("all")) return undefined;
  return fields.flatMap((field) => (field === "requester" ? REQUESTER_FIELDS : checkPath(field)));
}

/**
 * Makes a function that copies the allowed part of a contract. It adds the paths that it leaves out to `withheld`,
 * each at the highest level that holds nothing allowed.
 */
export function contractFilter(extra?: ContractFields): (contract: object, withheld?: Set<string>) => unknown {
  const added = addedPaths(extra);
  if (!added) return (contract) => contract;
  const tree = fieldTreeOf([...DEFAULT_FIELDS, ...added].map((path) => path.split(".")));
  return (contract, withheld = new Set()) =>
    pick(
      contract,
      tree,
      (path) => withheld.size < MAX_WITHHELD.paths && withheld.add(path.slice(0, MAX_WITHHELD.length)),
    );
}

function checkPath(given: string): string {
  const path = given.replaceAll("[]", "");
  if (FIELD_PATH.test(path)) return path;
  const advice =
    "give a dotted path under metadata, spec or status, such as status.contract.vmAddress, or requester, or all";
  const remedy = path.includes(".") ? advice : didYouMean(path, ["requester"], advice);
  throw new UsageError(`${JSON.stringify(given.slice(0, 200))} is not a contract field: ${remedy}`);
}
