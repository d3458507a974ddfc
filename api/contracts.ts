import { z } from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";
import { identityOf, isObjectName, objectIdentitySchema } from "./kubernetes.ts";
import { computeContractSchema, contractEventSchema } from "./resources.ts";

const NO_CONTRACT = "_";

/** The subject group of events that reference this name. All that can name no contract share one group. */
export function contractGroup(contractName: string): string {
  const name = contractName.trim();
  return isObjectName(name) ? name : NO_CONTRACT;
}

export function contractOfGroup(group: string): string {
  return group === NO_CONTRACT ? "" : group;
}

const eventDataSchema = z.union(
  dataForms(
    { contractName: z.string() },
    { event: contractEventSchema, contract: computeContractSchema.nullable() },
    { event: objectIdentitySchema, contract: objectIdentitySchema.nullable() },
  ),
);

export const eventsFormat: TopicFormat<z.infer<typeof eventDataSchema>> = {
  schema: eventDataSchema,
  group: { identifies: false, label: (group) => ({ contractName: contractOfGroup(group) }) },
  truncate: ({ contractName, event, contract }) => ({
    contractName: contractOfGroup(contractGroup(contractName)),
    event: identityOf(event),
    contract: contract && identityOf(contract),
  }),
};

const contractDataSchema = z.union(
  dataForms({}, { contract: computeContractSchema }, { contract: objectIdentitySchema }),
);

export const contractsFormat: TopicFormat<z.infer<typeof contractDataSchema>> = {
  schema: contractDataSchema,
  truncate: ({ contract }) => ({ contract: identityOf(contract) }),
};
