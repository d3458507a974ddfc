import type { Glob } from "../../../../api/workspaces.ts";
import { type Subscribe, type TopicReader, topicReader } from "../../../reader/topic-reader.ts";
import { type RegistrationQuery, type RegistrationReader, registrationReader } from "./registrations.ts";
import { type SnapshotOptions, type WorkersSnapshot, workerSnapshots } from "./snapshots.ts";

/** Endpoints and models always have a component and an endpoint, and never a topic. */
type EndpointQuery = Partial<Record<"namespace" | "component" | "endpoint", string | undefined>>;

/** Reads whole workers, or their single registrations, which are the unit of Dynamo's own discovery. */
export interface WorkersReader extends TopicReader<"workers"> {
  endpoints(query?: EndpointQuery): RegistrationReader<"endpoints">;
  models(query?: EndpointQuery): RegistrationReader<"models">;
  eventChannels(query?: RegistrationQuery): RegistrationReader<"eventChannels">;
  eventSources(query?: RegistrationQuery): RegistrationReader<"eventSources">;
  /** Yields all workers as soon as they are known, even if there are none, and again after each burst of changes. */
  snapshots(options?: SnapshotOptions): AsyncIterableIterator<WorkersSnapshot>;
}

export function workersReader(subscribe: Subscribe, workspace: string | Glob): WorkersReader {
  const reader = topicReader<"workers">(subscribe, workspace, "workers");
  return {
    ...reader,
    endpoints: (query = {}) => registrationReader(reader, "endpoints", query),
    models: (query = {}) => registrationReader(reader, "models", query),
    eventChannels: (query = {}) => registrationReader(reader, "eventChannels", query),
    eventSources: (query = {}) => registrationReader(reader, "eventSources", query),
    snapshots: (options = {}) => workerSnapshots(subscribe, workspace, options),
  };
}
