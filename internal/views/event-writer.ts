import type { Command, ContractRef, EventRef, NewEvent } from "../../api/commands.ts";
import { CommandError } from "../../api/errors.ts";
import type { ContractEvent, ContractEventStatus } from "../../api/resources.ts";

/** Writes go to the cluster, and reads may lag them. Each rejects with a CommandError. */
export interface EventWriter {
  /** Atomic: if the name is taken, rejects with an AlreadyExistsError that carries the existing event. */
  create(event: NewEvent): Promise<ContractEvent>;
  /** Creates the event, or updates its labels and spec. */
  apply(event: NewEvent): Promise<ContractEvent>;
  /** Succeeds if the event is not there. */
  delete(event: EventRef): Promise<void>;
  /** Adds the contract to the event's owners, so that the event goes when it does. */
  setOwner(event: EventRef, contract: ContractRef): Promise<ContractEvent>;
  /** Replaces the whole status. An unchanged one writes nothing. */
  setStatus(event: EventRef, status: ContractEventStatus): Promise<ContractEvent>;
}

export function eventWriter(send: (command: Command) => Promise<ContractEvent | undefined>): EventWriter {
  const write = async (command: Command): Promise<ContractEvent> => {
    const event = await send(command);
    if (!event) throw new CommandError("unavailable", `the reply to ${command.verb} holds no event`);
    return event;
  };
  return {
    create: async ({ name, labels, spec }) => write({ verb: "create", body: { name, labels, spec } }),
    apply: async ({ name, labels, spec }) => write({ verb: "apply", body: { name, labels, spec } }),
    delete: async ({ name, uid }) => void (await send({ verb: "delete", body: { name, uid } })),
    setOwner: async ({ name, uid }, contract) =>
      write({ verb: "set-owner", body: { name, uid, contract: { name: contract.name, uid: contract.uid } } }),
    setStatus: async ({ name, uid }, status) => write({ verb: "set-status", body: { name, uid, status } }),
  };
}
