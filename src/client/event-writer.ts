import type { Command, ContractRef, EventRef, NewEvent } from "../../api/commands.ts";
import { CommandError } from "../../api/errors.ts";
import type { ContractEvent, ContractEventSpec, ContractEventStatus } from "../../api/resources.ts";
import { newEventOf, ownerOf, referenceOf, refuseOptions } from "./write-arguments.ts";

/** Accepts `Shape` or just its named fields, so that a value of an interface type, which has no index signature, fits. */
type Given<Shape> = Shape | Named<Shape>;
type Named<Shape> = Shape extends readonly (infer Item)[]
  ? Given<Item>[]
  : Shape extends object
    ? { [Field in keyof Shape as string extends Field ? never : Field]: Given<Shape[Field]> }
    : Shape;
type GivenEvent = Omit<NewEvent, "spec"> & { spec: Given<ContractEventSpec> };

/** Writes go to the cluster, and reads may lag them. Each write rejects with a CommandError, or a UsageError for an unknown key. */
export interface EventWriter {
  /** Atomic: if the name is taken, rejects with an AlreadyExistsError that carries the existing event. */
  create(event: GivenEvent): Promise<ContractEvent>;
  /** Creates the event, or replaces its spec and the labels that the bus set. */
  apply(event: GivenEvent): Promise<ContractEvent>;
  /** Succeeds if the event is not there. */
  delete(event: EventRef): Promise<void>;
  /** Adds the contract to the event's owners, so that the event is deleted with the contract. */
  setOwner(event: EventRef, contract: ContractRef): Promise<ContractEvent>;
  /** Replaces the whole status. An unchanged status writes nothing. */
  setStatus(event: EventRef, status: Given<ContractEventStatus>): Promise<ContractEvent>;
}

export function eventWriter(
  workspace: string,
  send: (command: Command) => Promise<ContractEvent | undefined>,
): EventWriter {
  const run = (command: Command, rest: readonly unknown[]): Promise<ContractEvent | undefined> => {
    refuseOptions(rest);
    return send(command);
  };
  const write = async (command: Command, rest: readonly unknown[]): Promise<ContractEvent> => {
    const event = await run(command, rest);
    if (!event) throw new CommandError("unavailable", `the reply to ${command.verb} holds no event`);
    return event;
  };
  const ref = (event: EventRef): EventRef => referenceOf(workspace, "event", event);
  return {
    create: async (event, ...rest) => write({ verb: "create", body: newEventOf(workspace, event) }, rest),
    apply: async (event, ...rest) => write({ verb: "apply", body: newEventOf(workspace, event) }, rest),
    delete: async (event, ...rest) => void (await run({ verb: "delete", body: ref(event) }, rest)),
    setOwner: async (event, contract, ...rest) =>
      write({ verb: "set-owner", body: { ...ref(event), contract: ownerOf(workspace, contract) } }, rest),
    setStatus: async (event, status, ...rest) => write({ verb: "set-status", body: { ...ref(event), status } }, rest),
  };
}
