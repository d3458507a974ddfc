import * as z from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";
import { UsageError } from "./errors.ts";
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

/** A mistyped name must not select the events that name no contract, which share its category. */
export function categoryToFollow(contract: unknown): string {
  if (typeof contract === "string") {
    const category = contractCategory(contract);
    if ([category, contractOfCategory(category)].includes(contract.trim())) return category;
  }
  throw new UsageError(
    `a contract's name is lower-case letters, digits, hyphens and dots; "" selects the events that name none`,
  );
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
  labels: ["event", "metadata", "labels"],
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
  labels: ["contract", "metadata", "labels"],
  truncate: ({ contract }) => ({ contract: identityOf(contract) }),
};
