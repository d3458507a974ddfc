import * as z from "zod";
import { dataForms, type TopicFormat } from "./changes.ts";
import type { Resource } from "./kubernetes.ts";

export const WORKER_METADATA: Resource = {
  group: "nvidia.com",
  version: "v1alpha1",
  plural: "dynamoworkermetadatas",
  kind: "DynamoWorkerMetadata",
};

const id = z.string().describe("A 64-bit id, in decimal.");
const namespace = z.string().describe("Dynamo's namespace, which is not the Kubernetes one.");
const served = { namespace, component: z.string(), endpoint: z.string(), instanceId: id };
const scoped = { namespace, component: z.string().optional(), endpoint: z.string().optional(), topic: z.string() };

export const endpointTransportSchema = z.record(z.string(), z.string());
export const channelTransportSchema = z.object({ kind: z.string(), config: z.record(z.string(), z.unknown()) });

const endpointSchema = z.object({
  ...served,
  transport: endpointTransportSchema.describe(
    "One key, such as `tcp` or `nats_tcp`, with an address in Dynamo's form.",
  ),
  deviceType: z.string().optional(),
  requestPlaneCodec: z.string().optional(),
});

const modelSchema = z.object({
  ...served,
  modelSuffix: z.string().optional().describe("Set for a LoRA adapter."),
  card: z.unknown().describe("Dynamo's model deployment card."),
});
type WorkerModel = z.infer<typeof modelSchema>;

const eventChannelSchema = z.object({ ...scoped, instanceId: id, transport: channelTransportSchema });
export type WorkerEventChannel = z.infer<typeof eventChannelSchema>;

const eventSourceSchema = z.object({ ...scoped, publisherId: id, metadata: z.unknown() });
type WorkerEventSource = z.infer<typeof eventSourceSchema>;

const registrationsSchema = z.object({
  endpoints: z.array(endpointSchema),
  models: z.array(modelSchema),
  eventChannels: z.array(eventChannelSchema),
  eventSources: z.array(eventSourceSchema),
});

/** All that a worker has registered. */
export type Registrations = z.infer<typeof registrationsSchema>;
export type RegistrationKind = keyof Registrations;
export type Registration<Kind extends RegistrationKind = RegistrationKind> = Registrations[Kind][number];

const identitySchema = z.object({
  id: id.describe("Dynamo's hash of the record's name, in decimal."),
  pod: z.string(),
  podUid: z.string(),
  container: z.string().nullable().describe("Null in pod mode."),
});
const workerSchema = identitySchema.extend(registrationsSchema.shape);
export type Worker = z.infer<typeof workerSchema>;

const workerDataSchema = z.union(dataForms({}, { worker: workerSchema }, { worker: identitySchema }));

export const workersFormat: TopicFormat<z.infer<typeof workerDataSchema>> = {
  schema: workerDataSchema,
  truncate: ({ worker: { id, pod, podUid, container } }) => ({ worker: { id, pod, podUid, container } }),
};

/** The fields by which Dynamo tells registrations of one kind apart. The other fields are content, which may change. */
export function registrationIdentity(registration: Registration): string {
  const fields: Partial<WorkerModel & WorkerEventSource> = registration;
  const { namespace, component, endpoint, topic, instanceId, publisherId, modelSuffix } = fields;
  return JSON.stringify([namespace, component, endpoint, topic, instanceId ?? publisherId, modelSuffix]);
}
