import { dequal } from "dequal";
import { z } from "zod";
import { checker, nullTolerantChecker } from "../../../api/check.ts";
import { type AnyObject, anyObjectSchema, withoutBookkeeping } from "../../../api/kubernetes.ts";
import { COMPUTE_CONTRACTS, computeContractSchema } from "../../../api/resources.ts";
import type { Input, Projection } from "../../runtime/projection.ts";
import { SharedJson } from "../../runtime/shared-json.ts";
import { isSameButForTrace, jsonText } from "../json-text.ts";
import { referenceJoin } from "../reference-join.ts";
import { type ContractFields, contractFilter } from "./contract-fields.ts";

const section = z.object({}).nullish();
const checkOutline = checker(anyObjectSchema.extend({ spec: section, status: section }));
const checkContract = nullTolerantChecker(computeContractSchema);

export interface HeldContract {
  readonly uid: string;
  /** The contract, with the allowed fields alone. It stays the same object for as long as its text does. */
  readonly json: SharedJson;
  /** The paths that the allow-list left out. */
  readonly withheld?: readonly string[];
}

/** `events` and `contracts` are given the same bodies. This lets them share the work of reading one, and its text. */
const lastRead = new WeakMap<object, HeldContract & { readonly fields: ContractFields | undefined }>();

export function contractsInput(fields?: ContractFields): Input<HeldContract> {
  const readContract = contractReader(fields);
  return {
    from: { resource: COMPUTE_CONTRACTS },
    read(body, before) {
      const outline = checkOutline(body);
      let held = lastRead.get(outline);
      if (!held || held.fields !== fields) {
        const { uid, json, withheld } = readContract(outline);
        held = { uid, json, withheld, fields };
        lastRead.set(outline, held);
      }
      return before && isSameButForTrace(String(before.json), String(held.json))
        ? { ...held, json: before.json }
        : held;
    },
  };
}

function contractReader(fields: ContractFields | undefined): (outline: AnyObject) => HeldContract {
  const filter = contractFilter(fields);
  let lastWithheld: readonly string[] = [];
  return (outline) => {
    const withheld = new Set<string>();
    // The filter runs before the check, so that a field which nobody is sent cannot make the contract unreadable.
    const contract = checkContract(filter(withoutBookkeeping(outline), withheld));
    // Every object has this field, so it tells nothing about the contract.
    withheld.delete("metadata.resourceVersion");
    // Most contracts have the same fields, so they share one list.
    if (!dequal([...withheld], lastWithheld)) lastWithheld = [...withheld];
    return { uid: contract.metadata.uid, json: new SharedJson(jsonText(contract)), withheld: lastWithheld };
  };
}

/** One record for each ComputeContract. */
export function contractsProjection(fields?: ContractFields): Projection {
  return {
    topic: "contracts",
    inputs: { contracts: contractsInput(fields) },
    join: referenceJoin<HeldContract, never>({
      main: "contracts",
      recordOf: (name, { uid, json }) => ({ name, uid, fields: { contract: json } }),
    }),
  };
}
