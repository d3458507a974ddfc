import type { Command, ContractRef, EventRef, NewEvent, VersionedRef } from "../../api/commands.ts";
import { CommandError } from "../../api/errors.ts";
import type { ContractEvent, ContractEventSpec, ContractEventStatus } from "../../api/resources.ts";
import { activeTraceparent } from "../../internal/runtime/spans.ts";
import { isStored, newEventOf, ownerOf, referenceOf, refuseOptions, versionedReferenceOf } from "./write-arguments.ts";

/** Accepts `Shape` or just its named fields, so that a value of an interface type, which has no index signature, fits. */
type Given<Shape> = Shape | Named<Shape>;
type Named<Shape> = Shape extends readonly (infer Item)[]
  ? Given<Item>[]
  : Shape extends object
    ? { [Field in keyof Shape as string extends Field ? never : Field]: Given<Shape[Field]> }
    : Shape;
type GivenEvent = Omit<NewEvent, "spec"> & { spec: Given<ContractEventSpec> };

/** The words in which release 0.1.0 refuses a request whose only field that it lacks is `annotations`. */
const LACKS_ANNOTATIONS = 'Unrecognized key: "annotations"';

/** Writes go to the cluster, and reads may lag them. Each write rejects with a CommandError, or a UsageError for an unknown key. */
export interface EventWriter {
  /**
   * Atomic: if the name is taken, rejects with an AlreadyExistsError that carries the existing event.
   * With `status`, subscribers first see the event with that status.
   */
  create(event: GivenEvent & { status?: Given<ContractEventStatus> | undefined }): Promise<ContractEvent>;
  /**
   * Creates the event, or replaces its spec and the labels and annotations that the bus set. It adds `owner`, and removes none.
   * With `ifVersion` it never creates.
   */
  apply(event: GivenEvent & Pick<VersionedRef, "ifVersion">): Promise<ContractEvent>;
  /** Succeeds if the event is not there. */
  delete(event: VersionedRef): Promise<void>;
  /** Adds the contract to the event's owners, so that the event is deleted with the contract. */
  setOwner(event: EventRef, contract: ContractRef): Promise<ContractEvent>;
  /** Replaces the whole status. An unchanged status writes nothing. */
  setStatus(event: VersionedRef, status: Given<ContractEventStatus>): Promise<ContractEvent>;
}

export function eventWriter(
  workspace: string,
  send: (command: Command) => Promise<ContractEvent | undefined>,
): EventWriter {
  const run = (command: Command, rest: readonly unknown[]): Promise<ContractEvent | undefined> => {
    refuseOptions(rest);
    return send({ ...command, traceparent: activeTraceparent() });
  };
  const write = async (command: Command, rest: readonly unknown[]): Promise<ContractEvent> => {
    const event = await run(command, rest);
    if (!event) throw new CommandError("unavailable", `the reply to ${command.verb} holds no event`);
    return event;
  };
  /** Release 0.1.0 took a whole `metadata` and ignored its annotations, so such a call still works on a bus of that release. */
  const writeWhole = (command: Command & { verb: "create" | "apply" }, given: object, rest: readonly unknown[]) =>
    write(command, rest).catch((error: unknown) => {
      if (!(error instanceof CommandError && error.message === LACKS_ANNOTATIONS && isStored(given))) throw error;
      return write({ verb: command.verb, body: { ...command.body, annotations: undefined } }, rest);
    });
  const ref = (event: VersionedRef): VersionedRef => versionedReferenceOf(workspace, event);
  return {
    create: async (event, ...rest) =>
      writeWhole({ verb: "create", body: newEventOf(workspace, event, "status") }, event, rest),
    apply: async (event, ...rest) =>
      writeWhole({ verb: "apply", body: newEventOf(workspace, event, "ifVersion") }, event, rest),
    delete: async (event, ...rest) => void (await run({ verb: "delete", body: ref(event) }, rest)),
    async setOwner(event, contract, ...rest) {
      const body = { ...referenceOf(workspace, event), contract: ownerOf(workspace, "contract", contract) };
      return write({ verb: "set-owner", body }, rest);
    },
    setStatus: async (event, status, ...rest) => write({ verb: "set-status", body: { ...ref(event), status } }, rest),
  };
}
