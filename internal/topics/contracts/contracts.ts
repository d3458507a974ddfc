import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { checker, nullTolerantChecker } from "../../../api/check.ts";
import { anyObjectSchema, withoutBookkeeping } from "../../../api/kubernetes.ts";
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

export function contractsInput(fields?: ContractFields): Input<HeldContract> {
  const filter = contractFilter(fields);
  let lastWithheld: readonly string[] = [];
  return {
    from: { resource: COMPUTE_CONTRACTS },
    read(body, before) {
      const withheld = new Set<string>();
      // The filter runs before the check, so that a field which nobody is sent cannot make the contract unreadable.
      const contract = checkContract(filter(withoutBookkeeping(checkOutline(body)), withheld));
      // Every object has this field, so it tells nothing about the contract.
      withheld.delete("metadata.resourceVersion");
      // Most contracts have the same fields, so they share one list.
      if (!isDeepStrictEqual([...withheld], lastWithheld)) lastWithheld = [...withheld];
      const text = jsonText(contract);
      const json = before && isSameButForTrace(String(before.json), text) ? before.json : new SharedJson(text);
      return { uid: contract.metadata.uid, json, withheld: lastWithheld };
    },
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
