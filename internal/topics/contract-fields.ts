import { UsageError } from "../../api/errors.ts";

/** Dotted paths to add to the default allow-list, or `all` to lift it. A path runs through arrays. */
export type ContractFields = readonly string[] | "all";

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

const FIELD_PATH = /^(metadata|spec|status)(\.[^.\s[\]*]+)*$/;

type FieldTree = Map<string, FieldTree | "whole">;

/** Makes a function that copies the allowed part of a contract. */
export function contractFilter(extra: ContractFields = []): (contract: object) => unknown {
  if (extra === "all" || extra.includes("all")) return (contract) => contract;
  const tree: FieldTree = new Map();
  for (const path of [...DEFAULT_FIELDS, ...extra.map(checkPath)]) allow(tree, path.split("."));
  return (contract) => pick(contract, tree);
}

function checkPath(given: string): string {
  const path = given.replaceAll("[]", "");
  if (FIELD_PATH.test(path)) return path;
  throw new UsageError(
    `${JSON.stringify(given)} is not a contract field: give a dotted path under metadata, spec or status, ` +
      "such as status.contract.vmAddress, or all",
  );
}

function allow(tree: FieldTree, [field = "", ...rest]: string[]): void {
  const branch = rest.length === 0 ? "whole" : (tree.get(field) ?? new Map());
  tree.set(field, branch);
  if (branch !== "whole") allow(branch, rest);
}

/** A parent with no allowed field is left out, so that the first write of a hidden field changes nothing. */
function pick(value: unknown, tree: FieldTree): unknown {
  if (Array.isArray(value)) return value.map((item) => pick(item, tree) ?? {});
  if (typeof value !== "object" || value === null) return undefined;
  let picked: Record<string, unknown> | undefined;
  for (const field in value) {
    const branch = tree.get(field);
    const child: unknown = value[field as keyof object];
    const kept = branch === "whole" ? child : branch && pick(child, branch);
    if (kept === undefined) continue;
    picked ??= {};
    picked[field] = kept;
  }
  return picked;
}
