import type { Resource } from "../../api/kubernetes.ts";
import type { Source } from "../runtime/source.ts";
import type { Telemetry } from "../runtime/telemetry.ts";
import type { ApiClient } from "./http/api-client.ts";
import type { Reflectors } from "./watch/reflectors.ts";

export interface ApiRequest {
  readonly method?: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  /** After the collection's path: an object's name, then perhaps a subresource. Each is escaped. */
  readonly segments?: readonly string[];
  readonly query?: Readonly<Record<string, string>>;
  /** Sent as JSON. */
  readonly body?: unknown;
  /** `application/json` by default. */
  readonly contentType?: string;
  readonly signal?: AbortSignal;
}

/** The objects of one kind in one workspace. */
export interface Collection {
  /** Resolves with the parsed body of a 2xx reply, and rejects with an ApiError. It has a deadline and never retries. */
  request(request: ApiRequest): Promise<unknown>;
}

/** A source that can also be asked for single objects, and written to. */
export interface KubeSource extends Source {
  /** Undefined if the workspace is unknown, out of scope, or cannot hold this kind. Rejects if that cannot be learnt. */
  collection(workspace: string, resource: Resource): Promise<Collection | undefined>;
}

/** What every kind of source is made from. The source closes the client and the reflectors. */
export interface SourceParts {
  readonly name: string;
  readonly client: ApiClient;
  readonly reflectors: Reflectors;
  inScope(workspace: string): boolean;
  readonly telemetry: Telemetry;
}
