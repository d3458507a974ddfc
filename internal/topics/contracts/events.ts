import { nullTolerantChecker } from "../../../api/check.ts";
import { contractCategory } from "../../../api/contracts.ts";
import { identityOf, objectIdentitySchema, withoutBookkeeping } from "../../../api/kubernetes.ts";
import { statusDueInMs } from "../../../api/pending-status.ts";
import { CONTRACT_EVENTS, contractEventSchema } from "../../../api/resources.ts";
import type { Input, Projection } from "../../runtime/projection.ts";
import { SharedJson } from "../../runtime/shared-json.ts";
import { jsonText } from "../json-text.ts";
import { referenceJoin } from "../reference-join.ts";
import type { ContractFields } from "./contract-fields.ts";
import { contractsInput, type HeldContract } from "./contracts.ts";

const checkEvent = nullTolerantChecker(contractEventSchema);

interface HeldEvent {
  readonly uid: string;
  readonly contractName: string;
  readonly json: string;
}

/** One record for each ContractEvent, joined with the ComputeContract that it names. */
export function eventsProjection(fields?: ContractFields, { besideContracts = false } = {}): Projection {
  const events: Input<HeldEvent> = {
    from: { resource: CONTRACT_EVENTS, wantsText: true },
    heldForMs: statusDueInMs,
    read: readEvent,
  };
  const contracts: Input<HeldContract> = {
    ...contractsInput(fields),
    joinedAs: "contract",
    reportedElsewhere: besideContracts,
    salvage: (body, lastGood) => lastGood ?? bareContract(body),
  };
  return { topic: "events", inputs: { events, contracts }, join: joinEvents };
}

function readEvent(body: unknown, _before?: HeldEvent, text?: string): HeldEvent {
  const event = withoutBookkeeping(checkEvent(body));
  return {
    uid: event.metadata.uid,
    contractName: event.spec?.contractRef?.name?.trim() ?? "",
    json: jsonText(event, event === body ? text : undefined),
  };
}

/** `contract: null` means that no contract exists, so a contract that was never readable is joined as its identity alone. */
function bareContract(body: unknown): HeldContract | undefined {
  const { data } = objectIdentitySchema.safeParse(body);
  return data && { uid: data.metadata.uid, json: new SharedJson(JSON.stringify(identityOf(data))) };
}

const joinEvents = referenceJoin<HeldEvent, HeldContract>({
  main: "events",
  referencesOf: ({ contractName }) => [{ input: "contracts", name: contractName }],
  recordOf(name, { uid, contractName, json }, lookUp) {
    const contract = lookUp({ input: "contracts", name: contractName })?.json ?? "null";
    const fields = { contractName: JSON.stringify(contractName), event: json, contract };
    return { category: contractCategory(contractName), name, uid, fields };
  },
});
