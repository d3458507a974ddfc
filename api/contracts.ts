import { z } from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";
import { identityOf, isObjectName, objectIdentitySchema } from "./kubernetes.ts";
import { computeContractSchema, contractEventSchema } from "./resources.ts";

const NO_CONTRACT = "_";

/** The category of the events that reference this name. All names that no contract can have share one category. */
export function contractCategory(contractName: string): string {
  const name = contractName.trim();
  return isObjectName(name) ? name : NO_CONTRACT;
}

export function contractOfCategory(category: string): string {
  return category === NO_CONTRACT ? "" : category;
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
  category: { identifies: false, label: (category) => ({ contractName: contractOfCategory(category) }) },
  truncate: ({ contractName, event, contract }) => ({
    contractName: contractOfCategory(contractCategory(contractName)),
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
