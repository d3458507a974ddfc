import { isDeepStrictEqual } from "node:util";
import {
  type Command,
  type ContractRef,
  type CreatedEvent,
  decodeCommand,
  type EventRef,
  encodeCommand,
  type NewEvent,
  otherVersion,
  type VersionedRef,
} from "../../api/commands.ts";
import { AlreadyExistsError, CommandError, type CommandErrorCode } from "../../api/errors.ts";
import { appliedMetadata, appliedState, type OwnKeys, stamped, withOwner } from "../../api/event-metadata.ts";
import { isObjectName, withoutBookkeeping } from "../../api/kubernetes.ts";
import { CONTRACT_API_VERSION, CONTRACT_EVENTS, type ContractEvent } from "../../api/resources.ts";
import { type SchemaNode, unknownFields } from "./event-crd.ts";
import type { MemorySource, OutageReason } from "./memory-source.ts";

type StringMap = Readonly<Record<string, string>>;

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
  readonly #schema: SchemaNode | undefined;
  /** The labels and annotations that these calls have set, by UID. `apply` removes no others. */
  readonly #ownKeys = new Map<string, OwnKeys>();

  /** Without a schema any field is kept, as with the CRDs in deploy/. */
  constructor(source: MemorySource, schema?: SchemaNode) {
    this.#source = source;
    this.#schema = schema;
  }

  async run(workspace: string, command: Command): Promise<ContractEvent | undefined> {
    const checked = decodeCommand(command.verb, encodeCommand(command), command.traceparent);
    const outage = this.#source.outageOf(workspace);
    const refusal = outage && REFUSALS[outage];
    if (refusal) throw new CommandError(refusal, `the workspace is stale (${outage})`);
    const event = await this.#carryOut(workspace, checked);
    return event && copyOf(event);
  }

  async #carryOut(workspace: string, { verb, body, traceparent }: Command): Promise<ContractEvent | undefined> {
    const { writeTraces } = this.#source;
    const current: ContractEvent | undefined = this.#source.get(workspace, KIND, body.name);
    switch (verb) {
      case "create":
        this.#checkFields({ spec: body.spec, ...(hasFields(body.status) && { status: body.status }) });
        checkMetadata(body);
        if (current) throw new AlreadyExistsError(copyOf(current));
        return this.#apply(workspace, undefined, body, traceparent);
      case "apply":
        checkVersion(current, body);
        this.#checkFields({ spec: body.spec });
        checkMetadata(body);
        return this.#apply(workspace, current, body, traceparent);
      case "delete":
        if (!current) return undefined;
        checkVersion(isMeant(current, body) ? current : undefined, body);
        if (!isMeant(current, body)) return undefined;
        await writeTraces.deleting(workspace, body.name, traceparent, () => {
          this.#source.delete(workspace, KIND, body.name);
          return current.metadata.uid;
        });
        return undefined;
      case "set-owner":
        return this.#setOwner(workspace, existing(current, body), body.contract, traceparent);
      case "set-status": {
        const event = existing(current, body);
        checkVersion(event, body);
        if (event.status === undefined && !hasFields(body.status)) return event;
        this.#checkFields({ status: body.status });
        return writeTraces.settingStatus(workspace, event, body.status, traceparent, () =>
          this.#source.put(workspace, { ...event, status: body.status }),
        );
      }
    }
  }

  #apply(
    workspace: string,
    current: ContractEvent | undefined,
    given: CreatedEvent,
    traceparent?: string,
  ): ContractEvent {
    const { name, labels = {}, spec, status } = given;
    const own = this.#ownKeys.get(current?.metadata.uid ?? "");
    const metadata = { ...current?.metadata, name, ...appliedMetadata(given, traceparent, current?.metadata, own) };
    if (current && isDeepStrictEqual(appliedState(current.spec, current.metadata), appliedState(spec, metadata)))
      return current;
    const draft = { apiVersion: CONTRACT_API_VERSION, kind: KIND, ...current, metadata, spec };
    const event = this.#source.put(workspace, hasFields(status) ? { ...draft, status } : draft);
    this.#ownKeys.set(event.metadata.uid, {
      labels: keysOwned(labels, current?.metadata.labels, own?.labels),
      annotations: keysOwned(stamped(given.annotations, traceparent), current?.metadata.annotations, own?.annotations),
    });
    return event;
  }

  #setOwner(workspace: string, event: ContractEvent, contract: ContractRef, traceparent?: string): ContractEvent {
    const { metadata } = event;
    const ownerReferences = withOwner(metadata.ownerReferences, contract);
    if (ownerReferences === metadata.ownerReferences) return event;
    const own = this.#ownKeys.get(metadata.uid) ?? { labels: [], annotations: [] };
    const stamp = keysOwned(stamped({}, traceparent), metadata.annotations);
    this.#ownKeys.set(metadata.uid, { ...own, annotations: [...own.annotations, ...stamp] });
    const annotations = stamped(metadata.annotations, traceparent);
    return this.#source.put(workspace, { ...event, metadata: { ...metadata, ownerReferences, annotations } });
  }

  #checkFields(parts: Pick<ContractEvent, "spec" | "status">): void {
    const unknown = this.#schema ? [...unknownFields(parts, this.#schema)].sort() : [];
    if (unknown.length === 0) return;
    const fields = unknown.map((path) => `unknown field ${JSON.stringify(path)}`);
    throw new CommandError("invalid", `strict decoding error: ${fields.join(", ")}`);
  }
}

/** As on an API server, a key stays another's if the write only repeats its value. */
function keysOwned(given: StringMap, before: StringMap = {}, own: readonly string[] = []): string[] {
  return Object.keys(given).filter((key) => own.includes(key) || given[key] !== before[key]);
}

function hasFields(status: object = {}): boolean {
  return Object.keys(status).length > 0;
}

function checkVersion(event: ContractEvent | undefined, ref: VersionedRef): void {
  if (ref.ifVersion !== undefined && ref.ifVersion !== event?.metadata.resourceVersion) throw otherVersion(ref);
}

function isMeant(event: ContractEvent | undefined, { uid }: EventRef): boolean {
  return uid === undefined || uid === event?.metadata.uid;
}

function existing(event: ContractEvent | undefined, ref: EventRef): ContractEvent {
  if (!event) throw new CommandError("not-found", `there is no ${KIND} "${ref.name}"`);
  if (!isMeant(event, ref)) throw new CommandError("conflict", `the ${KIND} "${ref.name}" has another UID now`);
  return event;
}

function checkMetadata({ labels = {}, annotations = {} }: NewEvent): void {
  for (const [key, value] of Object.entries(labels)) {
    if (isLegalKey(key) && (value === "" || LABEL_WORD.test(value))) continue;
    throw new CommandError(
      "invalid",
      `metadata.labels: Kubernetes refuses the key or the value of ${JSON.stringify(key)}`,
    );
  }
  for (const key of Object.keys(annotations)) {
    if (isLegalKey(key.toLowerCase())) continue;
    throw new CommandError("invalid", `metadata.annotations: Kubernetes refuses the key ${JSON.stringify(key)}`);
  }
}

function isLegalKey(key: string): boolean {
  const { prefix, name = "" } = LABEL_KEY.exec(key)?.groups ?? {};
  return LABEL_WORD.test(name) && (prefix === undefined || isObjectName(prefix));
}

function copyOf(event: ContractEvent): ContractEvent {
  return structuredClone(withoutBookkeeping(event));
}
