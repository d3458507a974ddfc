import type { Command, ContractRef, EventRef, NewEvent } from "../../api/commands.ts";
import { CommandError } from "../../api/errors.ts";
import type { ContractEvent, ContractEventSpec, ContractEventStatus } from "../../api/resources.ts";

/** `Shape`, or just its named fields: a value of an interface type, which has no index signature, then fits too. */
type Given<Shape> = Shape | Named<Shape>;
type Named<Shape> = Shape extends readonly (infer Item)[]
  ? Given<Item>[]
  : Shape extends object
    ? { [Field in keyof Shape as string extends Field ? never : Field]: Given<Shape[Field]> }
    : Shape;
type GivenEvent = Omit<NewEvent, "spec"> & { spec: Given<ContractEventSpec> };

/** Writes go to the cluster, and reads may lag them. Each rejects with a CommandError. */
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

export function eventWriter(send: (command: Command) => Promise<ContractEvent | undefined>): EventWriter {
  const write = async (command: Command): Promise<ContractEvent> => {
    const event = await send(command);
    if (!event) throw new CommandError("unavailable", `the reply to ${command.verb} holds no event`);
    return event;
  };
  return {
    create: async (event) => write({ verb: "create", body: only(event, "name", "labels", "spec") }),
    apply: async (event) => write({ verb: "apply", body: only(event, "name", "labels", "spec") }),
    delete: async (event) => void (await send({ verb: "delete", body: only(event, "name", "uid") })),
    setOwner: async (event, contract) =>
      write({ verb: "set-owner", body: { ...only(event, "name", "uid"), contract: only(contract, "name", "uid") } }),
    setStatus: async (event, status) => write({ verb: "set-status", body: { ...only(event, "name", "uid"), status } }),
  };
}

/** Lets a caller pass a change, or an object's whole `metadata`. What is missing is refused with the request. */
function only<Whole, Key extends keyof Whole>(given: Whole, ...keys: Key[]): Pick<Whole, Key> {
  return Object.fromEntries(keys.map((key) => [key, given?.[key]])) as Pick<Whole, Key>;
}
