import { z } from "zod";
import { checker, nestsDeeperThan } from "../../../api/check.ts";
import {
  channelTransportSchema,
  endpointTransportSchema,
  type Registration,
  type Registrations,
  registrationIdentity,
  type WorkerEventChannel,
} from "../../../api/workers.ts";

const MAX_INT64 = 2n ** 63n - 1n;

/** Dynamo's JSON reader has the same limit. A much deeper card would overflow the stack of code that compares it. */
const MAX_DEPTH = 128;

/** An integer past 2^53 arrives as a decimal string. */
const idSchema = z.union([z.number().nonnegative().refine(Number.isInteger), z.string().regex(/^\d{1,20}$/)]);

const scopeSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("namespace"), name: z.string() }),
  z.object({ kind: z.literal("component"), namespace: z.string(), component: z.string() }),
  z.object({
    kind: z.literal("endpoint"),
    endpoint: z.object({ namespace: z.string(), component: z.string(), name: z.string() }),
  }),
]);

const served = { namespace: z.string(), component: z.string(), endpoint: z.string(), instance_id: idSchema };
const channel = {
  type: z.literal("EventChannel"),
  topic: z.string(),
  instance_id: idSchema,
  transport: channelTransportSchema,
};

/** Server-side apply can turn an emptied map into null, and older workers have no `event_sources`. */
function mapOf<Entry extends z.ZodType>(entry: Entry) {
  return z.record(z.string(), entry).nullish();
}

const dataSchema = z.object({
  endpoints: mapOf(
    z.object({
      type: z.literal("Endpoint"),
      ...served,
      transport: endpointTransportSchema.refine((keys) => Object.keys(keys).length === 1, "expected one key"),
      device_type: z.string().nullish(),
      request_plane_codec: z.string().nullish(),
    }),
  ),
  model_cards: mapOf(
    z.object({ type: z.literal("Model"), ...served, card_json: z.unknown(), model_suffix: z.string().nullish() }),
  ),
  event_channels: mapOf(
    z.union([
      z.object({ ...channel, scope: scopeSchema }),
      z.object({ ...channel, scope: z.null().optional(), namespace: z.string(), component: z.string() }),
    ]),
  ),
  event_sources: mapOf(
    z.object({
      type: z.literal("EventSource"),
      scope: scopeSchema,
      topic: z.string(),
      publisher_id: idSchema,
      metadata: z.unknown(),
    }),
  ),
});
const checkData = checker(z.object({ spec: z.object({ data: dataSchema }) }));

const taintedSchema = z.looseObject({ runtime_config: z.looseObject({ taints: z.array(z.string()) }) });

/**
 * Reads a DynamoWorkerMetadata's `spec.data`, in its old shape or its new one, so that equal content gives equal JSON.
 * As in Dynamo it is all or nothing: one bad entry makes it throw.
 */
export function readRegistrations(body: unknown): Registrations {
  const { data } = checkData(body).spec;
  if (nestsDeeperThan(MAX_DEPTH, data)) throw new TypeError(`spec.data: nested more than ${MAX_DEPTH} deep`);
  return {
    endpoints: listOf(data.endpoints, (entry, key) => ({
      ...servedBy(entry, key),
      transport: entry.transport,
      deviceType: entry.device_type ?? undefined,
      requestPlaneCodec: entry.request_plane_codec ?? undefined,
    })),
    models: listOf(data.model_cards, (entry, key) => ({
      ...servedBy(entry, key),
      modelSuffix: entry.model_suffix ?? undefined,
      card: withSortedTaints(entry.card_json),
    })),
    eventChannels: listOf(data.event_channels, (entry, key) => ({
      ...(entry.scope
        ? flatScope(entry.scope)
        : { namespace: entry.namespace, component: entry.component || undefined }),
      topic: entry.topic,
      instanceId: exactId(entry.instance_id, key),
      transport: { kind: entry.transport.kind, config: entry.transport.config },
    })),
    eventSources: listOf(data.event_sources, (entry, key) => ({
      ...flatScope(entry.scope),
      topic: entry.topic,
      publisherId: exactId(entry.publisher_id, key),
      metadata: entry.metadata,
    })),
  };
}

/** Returns one registration for each identity, sorted by identity, since Dynamo's releases differ in the map's keys. */
function listOf<Entry, Read extends Registration>(
  map: Readonly<Record<string, Entry>> | null | undefined,
  read: (entry: Entry, key: string) => Read,
): Read[] {
  const all = Object.entries(map ?? {}).map(([key, entry]) => read(entry, key));
  const byIdentity = new Map(all.map((registration) => [registrationIdentity(registration), registration]));
  return [...byIdentity].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, registration]) => registration);
}

function servedBy({ namespace, component, endpoint, instance_id }: z.infer<z.ZodObject<typeof served>>, key: string) {
  return { namespace, component, endpoint, instanceId: exactId(instance_id, key) };
}

function flatScope(
  scope: z.infer<typeof scopeSchema>,
): Pick<WorkerEventChannel, "namespace" | "component" | "endpoint"> {
  switch (scope.kind) {
    case "namespace":
      return { namespace: scope.name };
    case "component":
      return { namespace: scope.namespace, component: scope.component };
    case "endpoint":
      return {
        namespace: scope.endpoint.namespace,
        component: scope.endpoint.component,
        endpoint: scope.endpoint.name,
      };
  }
}

/** The API server itself rounds an integer past int64, but the entry's key still holds the id, in hex. */
function exactId(written: number | string, key: string): string {
  const id = BigInt(written);
  if (typeof written === "string" ? id <= MAX_INT64 : Number.isSafeInteger(written)) return id.toString();
  const inKey = key.split("/").flatMap((part) => (/^[0-9a-f]{14,16}$/.test(part) ? BigInt(`0x${part}`) : []));
  return (inKey.findLast((candidate) => Number(candidate) === Number(id)) ?? id).toString();
}

/** Taints are a set, which a worker writes in no fixed order. */
function withSortedTaints(card: unknown): unknown {
  if (!z.validate(taintedSchema, card)) return card;
  return { ...card, runtime_config: { ...card.runtime_config, taints: card.runtime_config.taints.toSorted() } };
}
