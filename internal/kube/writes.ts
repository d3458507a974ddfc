import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { checker, nestsDeeperThan, nullTolerantChecker } from "../../api/check.ts";
import { COMMAND_LIMITS, type Command, type ContractRef, type EventRef, type NewEvent } from "../../api/commands.ts";
import { AlreadyExistsError, CommandError, messageOf, orUndefined } from "../../api/errors.ts";
import { type AnyObject, anyObjectSchema, MAX_OBJECT_DEPTH, withoutBookkeeping } from "../../api/kubernetes.ts";
import {
  COMPUTE_CONTRACTS,
  CONTRACT_API_VERSION,
  CONTRACT_EVENTS,
  type ContractEvent,
  type ContractEventStatus,
  contractEventSchema,
} from "../../api/resources.ts";
import { aborted } from "../async/index.ts";
import { statusOf } from "./api-error.ts";
import { type ConflictPolicy, retryOnConflict } from "./conflicts.ts";
import type { ApiRequest, Collection } from "./http/api-client.ts";
import type { KubeSource } from "./kube-source.ts";

const FIELD_MANAGER = "contractbus";

const CONFLICTS: ConflictPolicy = { statuses: [409], backoff: { initialMs: 5, maxMs: 200 } };

const checkObject = checker(anyObjectSchema);
const checkEvent = nullTolerantChecker(contractEventSchema);

/**
 * Carries out a checked command, on Kubernetes or on kcp. Rejects with a CommandError whose message is fit for a
 * tenant to read; what only an operator should see is in its `cause`.
 */
export async function writeEvent(
  source: KubeSource,
  workspace: string,
  command: Command,
  signal: AbortSignal,
): Promise<ContractEvent | undefined> {
  try {
    const collection = await Promise.race([source.collection(workspace, CONTRACT_EVENTS), aborted(signal)]);
    signal.throwIfAborted();
    if (!collection) {
      throw new CommandError(
        "forbidden",
        "the bus serves no events there; check the workspace's name and --workspaces",
      );
    }
    const write = new EventWrite(collection, signal);
    const event = await retryOnConflict(() => write.attempt(command), CONFLICTS, signal);
    return event && shown(event);
  } catch (error) {
    throw error instanceof CommandError ? error : commandErrorOf(error, signal);
  }
}

/** A worker repairs an unreadable event by writing to it. Such an event is returned without its spec and status. */
function shown(object: AnyObject): ContractEvent {
  const event = withoutBookkeeping(object);
  const { apiVersion, kind, metadata } = event;
  const outline = { apiVersion, kind, metadata };
  return (nestsDeeperThan(MAX_OBJECT_DEPTH, event) ? undefined : orUndefined(() => checkEvent(event))) ?? outline;
}

/** Each change to an existing event patches the version just read, so it never recreates the event or hits a newer one. */
class EventWrite {
  readonly #collection: Collection;
  readonly #signal: AbortSignal;

  constructor(collection: Collection, signal: AbortSignal) {
    this.#collection = collection;
    this.#signal = signal;
  }

  attempt({ verb, body }: Command): Promise<AnyObject | undefined> {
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

  async #create(event: NewEvent): Promise<AnyObject> {
    try {
      return await this.#post(event);
    } catch (error) {
      const existing = statusOf(error) === 409 ? await this.#find(event.name) : undefined;
      throw existing ? new AlreadyExistsError(shown(existing)) : error;
    }
  }

  async #apply(event: NewEvent): Promise<AnyObject> {
    const current = await this.#find(event.name);
    if (!current) return this.#post(event);
    const labels = { ...labelsOfOthers(current), ...event.labels };
    if (isDeepStrictEqual([current.spec, current.metadata.labels ?? {}], [event.spec, labels])) return current;
    return (await this.#patch(current, { "/metadata/labels": labels, "/spec": event.spec })) ?? this.#post(event);
  }

  async #delete({ name, uid }: EventRef): Promise<undefined> {
    const body = { apiVersion: "v1", kind: "DeleteOptions", propagationPolicy: "Background", preconditions: { uid } };
    try {
      await this.#collection.request({ method: "DELETE", segments: [name], body, signal: this.#signal });
    } catch (error) {
      const isAnotherEvent = statusOf(error) === 409 && uid !== undefined;
      if (!isAnotherEvent && statusOf(error) !== 404) throw error;
    }
  }

  async #setOwner(event: EventRef, { name, uid }: ContractRef): Promise<AnyObject> {
    const current = await this.#get(event);
    const owners = current.metadata.ownerReferences ?? [];
    if (owners.some((owner) => owner.uid === uid)) return current;
    const contract = { apiVersion: CONTRACT_API_VERSION, kind: COMPUTE_CONTRACTS.kind, name, uid };
    return (await this.#patch(current, { "/metadata/ownerReferences": [...owners, contract] })) ?? notFound(event);
  }

  async #setStatus(event: EventRef, status: ContractEventStatus): Promise<AnyObject> {
    const current = await this.#get(event);
    if (isDeepStrictEqual(current.status ?? {}, status)) return current;
    const values = { "/status": status };
    const written = await this.#patch(current, values, "status");
    if (written) return written;
    // Either the event has just gone, or its CRD has no status subresource and the status is part of the event itself.
    await this.#get(event);
    return (await this.#patch(current, values)) ?? notFound(event);
  }

  async #get(event: EventRef): Promise<AnyObject> {
    const current = (await this.#find(event.name)) ?? notFound(event);
    if (event.uid === undefined || event.uid === current.metadata.uid) return current;
    throw new CommandError("conflict", `ContractEvent "${event.name}" is now another event, with another UID`);
  }

  #find(name: string): Promise<AnyObject | undefined> {
    return this.#unlessMissing({ segments: [name] });
  }

  #post({ name, labels, spec }: NewEvent): Promise<AnyObject> {
    const body = { apiVersion: CONTRACT_API_VERSION, kind: CONTRACT_EVENTS.kind, metadata: { name, labels }, spec };
    return this.#request({ method: "POST", query: { fieldManager: FIELD_MANAGER }, body });
  }

  /** Sets each JSON Pointer to its value, or fails with 409 if the event has changed since it was read. */
  #patch(
    { metadata }: AnyObject,
    values: Record<string, unknown>,
    ...subresource: string[]
  ): Promise<AnyObject | undefined> {
    const guarded = { "/metadata/resourceVersion": metadata.resourceVersion, ...values };
    return this.#unlessMissing({
      method: "PATCH",
      segments: [metadata.name, ...subresource],
      query: { fieldManager: FIELD_MANAGER },
      contentType: "application/json-patch+json",
      body: Object.entries(guarded).map(([path, value]) => ({ op: "add", path, value })),
    });
  }

  async #unlessMissing(request: ApiRequest): Promise<AnyObject | undefined> {
    try {
      return await this.#request(request);
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      throw error;
    }
  }

  async #request(request: ApiRequest): Promise<AnyObject> {
    return checkObject(await this.#collection.request({ ...request, signal: this.#signal }));
  }
}

const ownLabelsSchema = z.object({
  manager: z.literal(FIELD_MANAGER),
  fieldsV1: z.object({ "f:metadata": z.object({ "f:labels": z.record(z.string(), z.unknown()) }) }),
});

/** The labels that the bus did not set, by the API server's own record of who set what. */
function labelsOfOthers({ metadata: { labels = {}, managedFields } }: AnyObject): Record<string, string> {
  const entries: unknown[] = Array.isArray(managedFields) ? managedFields : [];
  const own = entries.flatMap((entry) =>
    Object.keys(ownLabelsSchema.safeParse(entry).data?.fieldsV1["f:metadata"]["f:labels"] ?? {}),
  );
  return Object.fromEntries(Object.entries(labels).filter(([key]) => !own.includes(`f:${key}`)));
}

function notFound({ name }: EventRef): never {
  throw new CommandError("not-found", `ContractEvent "${name}" does not exist`);
}

/** Only the server's message about the tenant's own input is passed on. Others can name the bus's user or its server. */
function commandErrorOf(cause: unknown, signal: AbortSignal): CommandError {
  switch (statusOf(cause)) {
    case 400:
    case 422:
      return new CommandError("invalid", messageOf(cause), { cause });
    case 401:
    case 403:
      return new CommandError("forbidden", "the API server refuses the write; check RBAC and quotas", { cause });
    case 404:
      return new CommandError("not-found", "the workspace does not exist, or has no ContractEvent kind", { cause });
    case 413:
      return new CommandError("too-large", "the API server finds the event too large", { cause });
    case 429:
      return new CommandError("rate-limited", "the API server is busy; try again later", { cause });
    default: {
      const isLate = signal.aborted && signal.reason?.name === "TimeoutError";
      const what = isLate
        ? `did not finish within ${COMMAND_LIMITS.deadlineMs / 1000} s`
        : "failed, or is out of reach";
      return new CommandError("unavailable", `the API server ${what}; the write may have been applied`, { cause });
    }
  }
}
