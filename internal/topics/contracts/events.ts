import { nullTolerantChecker } from "../../../api/check.ts";
import { contractCategory } from "../../../api/contracts.ts";
import { identityOf, objectIdentitySchema, withoutBookkeeping } from "../../../api/kubernetes.ts";
import { statusDueInMs } from "../../../api/pending-status.ts";
import { CONTRACT_EVENTS, contractEventSchema } from "../../../api/resources.ts";
import { MultiMap } from "../../runtime/multi-map.ts";
import { defineProjection, type Join, type Projection, type Tables } from "../../runtime/projection.ts";
import { SharedJson } from "../../runtime/shared-json.ts";
import { jsonText } from "../json-text.ts";
import type { ContractFields } from "./contract-fields.ts";
import { contractsInput, type HeldContract } from "./contracts.ts";

const checkEvent = nullTolerantChecker(contractEventSchema);

interface HeldEvent {
  readonly uid: string;
  readonly contractName: string;
  readonly json: string;
}

interface Values {
  events: HeldEvent;
  contracts: HeldContract;
}

/** One record for each ContractEvent, joined with the ComputeContract that it names. */
export function eventsProjection(fields?: ContractFields, { besideContracts = false } = {}): Projection {
  return defineProjection<Values>({
    topic: "events",
    inputs: {
      events: { from: { resource: CONTRACT_EVENTS }, heldForMs: statusDueInMs, read: readEvent },
      contracts: {
        ...contractsInput(fields),
        reportedElsewhere: besideContracts,
        salvage: (body, lastGood) => lastGood ?? bareContract(body),
      },
    },
    join: joinEvents,
  });
}

function readEvent(body: unknown): HeldEvent {
  const event = checkEvent(body);
  return {
    uid: event.metadata.uid,
    contractName: event.spec?.contractRef?.name?.trim() ?? "",
    json: jsonText(withoutBookkeeping(event)),
  };
}

/** `contract: null` means that no contract exists, so a contract that was never readable is joined as its identity alone. */
function bareContract(body: unknown): HeldContract | undefined {
  const { data } = objectIdentitySchema.safeParse(body);
  return data && { uid: data.metadata.uid, json: new SharedJson(JSON.stringify(identityOf(data))) };
}

function joinEvents({ events, contracts }: Tables<Values>): Join<Values> {
  const eventsOfContract = new MultiMap<string, string>();
  return {
    changed: {
      events(name, before, after) {
        if (before?.contractName !== after?.contractName) {
          if (before) eventsOfContract.delete(before.contractName, name);
          if (after) eventsOfContract.add(after.contractName, name);
        }
        return [name];
      },
      contracts: (name, before, after) => (before?.json === after?.json ? [] : eventsOfContract.get(name)),
    },
    record(name) {
      const event = events.get(name);
      if (!event) return undefined;
      const { uid, contractName, json } = event;
      const contract = contracts.get(contractName)?.json ?? "null";
      const fields = { contractName: JSON.stringify(contractName), event: json, contract };
      return { category: contractCategory(contractName), name, uid, fields };
    },
  };
}
