import { type Command, decodeCommand, type EventRef, encodeCommand, type NewEvent } from "../../api/commands.ts";
import { AlreadyExistsError, CommandError, type CommandErrorCode } from "../../api/errors.ts";
import { isObjectName, withoutBookkeeping } from "../../api/kubernetes.ts";
import { COMPUTE_CONTRACTS, CONTRACT_API_VERSION, CONTRACT_EVENTS, type ContractEvent } from "../../api/resources.ts";
import type { MemorySource, OutageReason } from "./memory-source.ts";

const KIND = CONTRACT_EVENTS.kind;

/** The error code of a write, for each kind of outage that stops writes. */
const REFUSALS: Partial<Record<OutageReason, CommandErrorCode>> = {
  "source-down": "unavailable",
  forbidden: "forbidden",
  "not-installed": "not-found",
  "not-served": "forbidden",
};

const LABEL_KEY = /^(?:(?<prefix>[^/]+)\/)?(?<name>[^/]+)$/;
const LABEL_WORD = /^[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?$/;

/** The write calls, with the checks, results and errors that they have on a real server. */
export class MemoryWrites {
  readonly #source: MemorySource;
  /** The labels that these calls have set, by UID. `apply` removes no other labels. */
  readonly #ownLabels = new Map<string, string[]>();

  constructor(source: MemorySource) {
    this.#source = source;
  }

  async run(workspace: string, command: Command): Promise<ContractEvent | undefined> {
    const checked = decodeCommand(command.verb, encodeCommand(command));
    const outage = this.#source.outageOf(workspace);
    const refusal = outage && REFUSALS[outage];
    if (refusal) throw new CommandError(refusal, `the workspace is stale (${outage})`);
    const event = this.#carryOut(workspace, checked);
    return event && copyOf(event);
  }

  #carryOut(workspace: string, { verb, body }: Command): ContractEvent | undefined {
    const current: ContractEvent | undefined = this.#source.get(workspace, KIND, body.name);
    switch (verb) {
      case "create":
      case "apply":
        checkLabels(body);
        if (current && verb === "create") throw new AlreadyExistsError(copyOf(current));
        return this.#apply(workspace, current, body);
      case "delete":
        if (isMeant(current, body)) this.#source.delete(workspace, KIND, body.name);
        return undefined;
      case "set-owner": {
        const event = existing(current, body);
        const owners = event.metadata.ownerReferences ?? [];
        if (owners.some(({ uid }) => uid === body.contract.uid)) return event;
        const contract = { apiVersion: CONTRACT_API_VERSION, kind: COMPUTE_CONTRACTS.kind, ...body.contract };
        const metadata = { ...event.metadata, ownerReferences: [...owners, contract] };
        return this.#source.put(workspace, { ...event, metadata });
      }
      case "set-status": {
        const event = existing(current, body);
        const isUnchanged = event.status === undefined && Object.keys(body.status).length === 0;
        return isUnchanged ? event : this.#source.put(workspace, { ...event, status: body.status });
      }
    }
  }

  #apply(workspace: string, current: ContractEvent | undefined, { name, labels = {}, spec }: NewEvent): ContractEvent {
    const own = this.#ownLabels.get(current?.metadata.uid ?? "") ?? [];
    const ofOthers = Object.entries(current?.metadata.labels ?? {}).filter(([key]) => !own.includes(key));
    const metadata = { ...current?.metadata, name, labels: { ...Object.fromEntries(ofOthers), ...labels } };
    const draft = { apiVersion: CONTRACT_API_VERSION, kind: KIND, ...current, metadata, spec };
    const event = this.#source.put(workspace, draft);
    this.#ownLabels.set(event.metadata.uid, Object.keys(labels));
    return event;
  }
}

function isMeant(event: ContractEvent | undefined, { uid }: EventRef): boolean {
  return uid === undefined || uid === event?.metadata.uid;
}

function existing(event: ContractEvent | undefined, ref: EventRef): ContractEvent {
  if (!event) throw new CommandError("not-found", `there is no ${KIND} "${ref.name}"`);
  if (!isMeant(event, ref)) throw new CommandError("conflict", `the ${KIND} "${ref.name}" has another UID now`);
  return event;
}

function checkLabels({ labels = {} }: NewEvent): void {
  for (const [key, value] of Object.entries(labels)) {
    const { prefix, name = "" } = LABEL_KEY.exec(key)?.groups ?? {};
    const isKeyLegal = LABEL_WORD.test(name) && (prefix === undefined || isObjectName(prefix));
    if (isKeyLegal && (value === "" || LABEL_WORD.test(value))) continue;
    throw new CommandError("invalid", `the label ${JSON.stringify(key)} has a key or value that Kubernetes refuses`);
  }
}

function copyOf(event: ContractEvent): ContractEvent {
  return structuredClone(withoutBookkeeping(event));
}
