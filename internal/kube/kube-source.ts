import type { Resource } from "../../api/kubernetes.ts";
import type { Source } from "../runtime/source.ts";
import type { Telemetry } from "../runtime/telemetry.ts";
import type { WriteTraces } from "../runtime/write-traces.ts";
import type { ApiClient, Collection } from "./http/api-client.ts";
import type { Reflectors } from "./watch/reflectors.ts";

/** A source that can also be asked for single objects, and written to. */
export interface KubeSource extends Source {
  readonly writeTraces: WriteTraces;
  /** Gives undefined if the workspace is unknown, is out of scope or cannot hold this kind. Rejects if the source cannot tell. */
  collection(workspace: string, resource: Resource): Promise<Collection | undefined>;
  /** Says which paths the kind's OpenAPI schema lacks. Rejects if that cannot be read. kcp serves none for an export. */
  pathProblems?(resource: Resource, paths: readonly (readonly string[])[]): Promise<string[]>;
}

/** Every kind of source is made from these parts. The source closes the client and the reflectors. */
export interface SourceParts {
  readonly name: string;
  readonly client: ApiClient;
  readonly reflectors: Reflectors;
  inScope(workspace: string): boolean;
  readonly telemetry: Telemetry;
}

/** What a task is given while this process leads a source. */
export interface Leadership {
  readonly source: KubeSource;
  readonly telemetry: Telemetry;
  /** Aborts when the term ends, which cuts short any request under way. */
  readonly signal: AbortSignal;
  /** Called before each write. `signal` does not show a paused lease, and aborts late in a process that was frozen. */
  isLeading(): boolean;
  /** Shows a problem in the bus's status without making it unready, or withdraws it if `problem` is undefined. */
  report(task: string, problem: string | undefined): void;
}
