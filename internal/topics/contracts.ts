import { checker } from "../../api/check.ts";
import { withoutBookkeeping } from "../../api/kubernetes.ts";
import { COMPUTE_CONTRACTS, computeContractSchema } from "../../api/resources.ts";
import { defineProjection, type Input, type Projection } from "../runtime/projection.ts";
import { type ContractFields, contractFilter } from "./contract-fields.ts";
import { jsonText } from "./json-text.ts";

const checkContract = checker(computeContractSchema);

export interface HeldContract {
  readonly uid: string;
  /** The allowed fields alone. */
  readonly json: string;
}

export function contractsInput(fields?: ContractFields): Input<HeldContract> {
  const filter = contractFilter(fields);
  return {
    from: { resource: COMPUTE_CONTRACTS },
    read(body) {
      const contract = checkContract(body);
      return { uid: contract.metadata.uid, json: jsonText(filter(withoutBookkeeping(contract))) };
    },
  };
}

/** One record for each ComputeContract. */
export function contractsProjection(fields?: ContractFields): Projection {
  return defineProjection<{ contracts: HeldContract }>({
    topic: "contracts",
    inputs: { contracts: contractsInput(fields) },
    join: ({ contracts }) => ({
      changed: { contracts: (name) => [name] },
      record(name) {
        const contract = contracts.get(name);
        return contract && { name, uid: contract.uid, fields: { contract: contract.json } };
      },
    }),
  });
}
