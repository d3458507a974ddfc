import { isDeepStrictEqual } from "node:util";
import { nestsDeeperThan, nullTolerantChecker } from "../../../api/check.ts";
import {
  type AppliedEvent,
  COMMAND_LIMITS,
  type Command,
  type ContractRef,
  type CreatedEvent,
  type EventRef,
  type NewEvent,
  otherVersion,
  type VersionedRef,
} from "../../../api/commands.ts";
import { AlreadyExistsError, CommandError, orUndefined } from "../../../api/errors.ts";
import { appliedMetadata, appliedState, stamped, withOwner } from "../../../api/event-metadata.ts";
import { type AnyObject, MAX_OBJECT_DEPTH, withoutBookkeeping } from "../../../api/kubernetes.ts";
import { statusDueInMs } from "../../../api/pending-status.ts";
import {
  CONTRACT_API_VERSION,
  CONTRACT_EVENTS,
  type ContractEvent,
  type ContractEventStatus,
  contractEventSchema,
} from "../../../api/resources.ts";
import type { WriteTraces } from "../../runtime/write-traces.ts";
import { ApiError, statusOf } from "../api-error.ts";
import { createWithStatus } from "./create-with-status.ts";
import type { EventRequests, Manifest } from "./event-requests.ts";
import { ownKeysOf } from "./own-keys.ts";

/** How long after a create other writes wait for its status. That leaves them half their time if the create's process has died. */
const CREATE_WAIT_MS = COMMAND_LIMITS.deadlineMs / 2;

const checkEvent = nullTolerantChecker(contractEventSchema);

/** Each change to an existing event patches the version just read, so it never recreates the event or hits a newer one. */
export class EventWrite {
  readonly #requests: EventRequests;
  readonly #workspace: string;
  readonly #command: Command;
  readonly #traces: WriteTraces;

  constructor(requests: EventRequests, workspace: string, command: Command, traces: WriteTraces) {
    this.#requests = requests;
    this.#workspace = workspace;
    this.#command = command;
    this.#traces = traces;
  }

  async run(): Promise<ContractEvent | undefined> {
    const event = await this.#requests.retrying(() => this.#attempt(this.#command));
    return event && shown(event);
  }

  #attempt({ verb, body }: Command): Promise<AnyObject | undefined> {
    switch (verb) {
      case "create":
        return this.#create(body);
      case "apply":
        return this.#apply(body);
      case "delete":
        return this.#delete(body);
      case "set-owner":
        return this.#setOwner(body, body.contract);
      case "set-status":
        return this.#setStatus(body, body.status);
    }
  }

  async #create({ status = {}, ...event }: CreatedEvent): Promise<AnyObject> {
    const [requests, manifest] = [this.#requests, manifestOf(event, this.#command.traceparent)];
    try {
      return await (Object.keys(status).length > 0
        ? createWithStatus(requests, manifest, status)
        : requests.post(manifest));
    } catch (error) {
      const existing = statusOf(error) === 409 ? await this.#find(event.name) : undefined;
      throw existing ? new AlreadyExistsError(shown(existing)) : error;
    }
  }

  async #apply(event: AppliedEvent): Promise<AnyObject> {
    const current = await this.#find(event.name);
    const written = current && (await this.#replace(atVersion(current, event), event));
    if (written) return written;
    if (event.ifVersion !== undefined) throw otherVersion(event);
    return this.#requests.post(manifestOf(event, this.#command.traceparent));
  }

  #replace(current: AnyObject, event: AppliedEvent): Promise<AnyObject | undefined> {
    const metadata = appliedMetadata(event, this.#command.traceparent, current.metadata, ownKeysOf(current));
    if (isDeepStrictEqual(appliedState(current.spec, current.metadata), appliedState(event.spec, metadata))) {
      return this.#unchanged(current, event);
    }
    const values = Object.entries(metadata).map(([field, value]) => [`/metadata/${field}`, value]);
    return this.#requests.patch(current, { ...Object.fromEntries(values), "/spec": event.spec });
  }

  async #delete(event: VersionedRef): Promise<undefined> {
    const { name, uid, ifVersion } = event;
    try {
      await this.#traces.deleting(this.#workspace, name, this.#command.traceparent, () =>
        this.#requests.delete(name, { uid, resourceVersion: ifVersion }),
      );
    } catch (error) {
      if (statusOf(error) === 409 && ifVersion !== undefined) throw otherVersion(event);
      const isAnotherEvent = statusOf(error) === 409 && uid !== undefined;
      if (!isAnotherEvent) throw error;
    }
  }

  async #setOwner(event: EventRef, contract: ContractRef): Promise<AnyObject> {
    const current = await this.#get(event);
    const owners = withOwner(current.metadata.ownerReferences, contract);
    if (owners === current.metadata.ownerReferences) return current;
    const { traceparent } = this.#command;
    const stamp = traceparent && { "/metadata/annotations": stamped(current.metadata.annotations, traceparent) };
    return (await this.#requests.patch(current, { "/metadata/ownerReferences": owners, ...stamp })) ?? notFound(event);
  }

  async #setStatus(event: VersionedRef, status: ContractEventStatus): Promise<AnyObject> {
    const current = atVersion(await this.#get(event), event);
    const written = isDeepStrictEqual(current.status ?? {}, status)
      ? await this.#unchanged(current, event)
      : await this.#traces.settingStatus(this.#workspace, current, status, this.#command.traceparent, () =>
          this.#requests.patchStatus(current, status),
        );
    return written ?? notFound(event);
  }

  /** A conditional write that changes nothing is still put to the API server, as a patch of the version alone. */
  async #unchanged(current: AnyObject, { ifVersion }: VersionedRef): Promise<AnyObject | undefined> {
    return ifVersion === undefined ? current : this.#requests.patch(current, {});
  }

  async #get(event: EventRef): Promise<AnyObject> {
    const current = (await this.#find(event.name)) ?? notFound(event);
    if (event.uid === undefined || event.uid === current.metadata.uid) return current;
    throw new CommandError("conflict", `ContractEvent "${event.name}" is now another event, with another UID`);
  }

  /** An event whose create is under way may yet be deleted again, so the write starts over, as after any race. */
  async #find(name: string): Promise<AnyObject | undefined> {
    const current = await this.#requests.find(name);
    if (!current || statusDueInMs(current, CREATE_WAIT_MS) === 0) return current;
    throw new ApiError(`ContractEvent "${name}" is still being created`, { status: 409 });
  }
}

function manifestOf(event: NewEvent, traceparent: string | undefined): Manifest {
  const metadata = { name: event.name, ...appliedMetadata(event, traceparent) };
  return { apiVersion: CONTRACT_API_VERSION, kind: CONTRACT_EVENTS.kind, metadata, spec: event.spec };
}

/** The patch that follows names this same version, so the API server refuses it if the event changes after the read. */
function atVersion(current: AnyObject, event: VersionedRef): AnyObject {
  if (event.ifVersion === undefined || event.ifVersion === current.metadata.resourceVersion) return current;
  throw otherVersion(event);
}

/** A worker repairs an unreadable event by writing to it. Such an event is returned without its spec and status. */
function shown(object: AnyObject): ContractEvent {
  const event = withoutBookkeeping(object);
  const { apiVersion, kind, metadata } = event;
  const outline = { apiVersion, kind, metadata };
  return (nestsDeeperThan(MAX_OBJECT_DEPTH, event) ? undefined : orUndefined(() => checkEvent(event))) ?? outline;
}

function notFound({ name }: EventRef): never {
  throw new CommandError("not-found", `ContractEvent "${name}" does not exist`);
}
