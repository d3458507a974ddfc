import type { Command, ContractRef, EventRef, NewEvent } from "../../api/commands.ts";
import { CommandError } from "../../api/errors.ts";
import type { ContractEvent, ContractEventSpec, ContractEventStatus } from "../../api/resources.ts";
import { newEventOf, referenceOf } from "./write-arguments.ts";

/** `Shape`, or just its named fields: a value of an interface type, which has no index signature, then fits too. */
type Given<Shape> = Shape | Named<Shape>;
type Named<Shape> = Shape extends readonly (infer Item)[]
  ? Given<Item>[]
  : Shape extends object
    ? { [Field in keyof Shape as string extends Field ? never : Field]: Given<Shape[Field]> }
    : Shape;
type GivenEvent = Omit<NewEvent, "spec"> & { spec: Given<ContractEventSpec> };

/** Writes go to the cluster, and reads may lag them. Each rejects with a CommandError, or a UsageError for an unknown key. */
export interface EventWriter {
  /** Atomic: if the name is taken, rejects with an AlreadyExistsError that carries the existing event. */
  create(event: GivenEvent): Promise<ContractEvent>;
  /** Creates the event, or replaces its spec and the labels that the bus set. */
  apply(event: GivenEvent): Promise<ContractEvent>;
  /** Succeeds if the event is not there. */
  delete(event: EventRef): Promise<void>;
  /** Adds the contract to the event's owners, so that the event goes when it does. */
  setOwner(event: EventRef, contract: ContractRef): Promise<ContractEvent>;
  /** Replaces the whole status. An unchanged one writes nothing. */
  setStatus(event: EventRef, status: Given<ContractEventStatus>): Promise<ContractEvent>;
}

export function eventWriter(
  workspace: string,
  send: (command: Command) => Promise<ContractEvent | undefined>,
): EventWriter {
  const write = async (command: Command): Promise<ContractEvent> => {
    const event = await send(command);
    if (!event) throw new CommandError("unavailable", `the reply to ${command.verb} holds no event`);
    return event;
  };
  const ref = (event: EventRef): EventRef => referenceOf(workspace, "event", event);
  return {
    create: async (event) => write({ verb: "create", body: newEventOf(workspace, event) }),
    apply: async (event) => write({ verb: "apply", body: newEventOf(workspace, event) }),
    delete: async (event) => void (await send({ verb: "delete", body: ref(event) })),
    setOwner: async (event, contract) =>
      write({ verb: "set-owner", body: { ...ref(event), contract: referenceOf(workspace, "contract", contract) } }),
    setStatus: async (event, status) => write({ verb: "set-status", body: { ...ref(event), status } }),
  };
}
