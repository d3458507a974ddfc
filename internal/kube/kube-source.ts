import type { Resource } from "../../api/kubernetes.ts";
import type { Source } from "../runtime/source.ts";
import type { Telemetry } from "../runtime/telemetry.ts";
import type { ApiClient, Collection } from "./http/api-client.ts";
import type { Reflectors } from "./watch/reflectors.ts";

/** A source that can also be asked for single objects, and written to. */
export interface KubeSource extends Source {
  /** Gives undefined if the workspace is unknown, is out of scope or cannot hold this kind. Rejects if the source cannot tell. */
  collection(workspace: string, resource: Resource): Promise<Collection | undefined>;
}

/** Every kind of source is made from these parts. The source closes the client and the reflectors. */
export interface SourceParts {
  readonly name: string;
  readonly client: ApiClient;
  readonly reflectors: Reflectors;
  inScope(workspace: string): boolean;
  readonly telemetry: Telemetry;
}
