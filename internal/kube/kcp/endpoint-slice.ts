import { z } from "zod";
import { firstProblem } from "../../../api/check.ts";
import { conditionSchema, stringMapSchema } from "../../../api/kubernetes.ts";
import type { Health } from "../../runtime/source.ts";
import { FailureLog } from "../../runtime/telemetry.ts";
import { printable, type Unhealthy, Unready, unhealthy } from "../failures.ts";
import type { ApiClient } from "../http/api-client.ts";
import type { SourceParts } from "../kube-source.ts";
import { collectionPath } from "../paths.ts";
import type { Reflector } from "../watch/reflector.ts";
import { clusterOf, ENDPOINT_SLICES, withRbacRemedy } from "./kcp-api.ts";

const uidSchema = z.string().regex(/^[\w-]{1,64}$/);
const sliceSchema = z.object({
  metadata: z.object({
    uid: uidSchema,
    annotations: stringMapSchema.optional(),
    ownerReferences: z.array(z.object({ kind: z.string(), uid: uidSchema })).optional(),
  }),
  status: z
    .object({
      conditions: z.array(conditionSchema).nullish(),
      endpoints: z.array(z.object({ url: z.string() })).nullish(),
      shardSelector: z.string().nullish(),
    })
    .nullish(),
});
type Slice = z.infer<typeof sliceSchema>;
const sliceListSchema = z.object({ items: z.array(sliceSchema) });

/** Matches the ids that kcp draws at random. `root` and the ids of home workspaces are the same in every installation. */
const RANDOM_CLUSTER_ID = /^[a-z0-9]{16}$/;

/** Shards add their endpoints a moment after a slice turns valid, and nothing says when the last shard has done so. */
const SETTLE_MS = 3_000;

export interface EndpointsListener {
  changed(urls: readonly string[]): void;
  healthChanged(): void;
}

/** Follows the APIExportEndpointSlice of an export, to which each shard that holds a binding adds its URL. */
export class EndpointSlice {
  readonly #server: string;
  readonly #name: string;
  readonly #listener: EndpointsListener;
  readonly #failureLog: FailureLog;
  readonly #reflector: Reflector;
  #problem: Unhealthy | undefined;
  #settling: NodeJS.Timeout | undefined;
  #shardSelector: string | undefined;

  constructor({ client, reflectors, telemetry }: SourceParts, name: string, listener: EndpointsListener) {
    this.#server = client.server;
    this.#name = name;
    this.#listener = listener;
    this.#failureLog = new FailureLog(telemetry.log, "following the export");
    this.#problem = missing(this.#server, name);
    this.#reflector = reflectors.start({
      client,
      path: collectionPath(ENDPOINT_SLICES),
      query: { resource: ENDPOINT_SLICES },
      fieldSelector: `metadata.name=${name}`,
      partitionOf: (metadata) => (metadata.name === name ? "" : undefined),
      reword: (health) =>
        health.reason === "not-installed"
          ? unhealthy(
              health.reason,
              `${client.server} is not a kcp workspace; point the context at the export's workspace`,
            )
          : withRbacRemedy(health),
      sink: {
        changed: (batch) => {
          for (const { body } of batch) listener.changed(this.#read(body));
          this.#logProblem();
        },
        healthChanged: () => {
          this.#logProblem();
          listener.healthChanged();
        },
      },
    });
  }

  /** It is ready while the slice is valid and the shards have had time to add their URLs, even if no shard has. */
  get health(): Health {
    const { health } = this.#reflector;
    if (!health.ready) return health;
    return this.#problem ?? (this.#settling ? this.#fault("starting", "is new; waiting for its endpoints") : health);
  }

  /** It is defined if the slice has a Partition, and so leaves out the shards that do not match. */
  get shardSelector(): string | undefined {
    return this.#shardSelector;
  }

  relist(): void {
    this.#reflector.relist();
  }

  stop(): void {
    this.#reflector.stop();
    clearTimeout(this.#settling);
  }

  #read(body: unknown): string[] {
    const { data: slice, error } = sliceSchema.safeParse(body);
    if (!slice) {
      const unreadable = this.#fault("source-down", `is unreadable: ${firstProblem(error)}`);
      this.#problem = body === undefined ? missing(this.#server, this.#name) : unreadable;
      return [];
    }
    const listed = slice.status?.endpoints?.map(({ url }) => url) ?? [];
    const urls = listed.filter((url) => mayHaveCredentials(url, this.#server));
    const problem = this.#problemOf(slice, urls);
    if (this.#problem && !problem) this.#settle(this.#reflector.health.ready ? Date.now() : validSince(slice));
    this.#problem = problem;
    this.#shardSelector = slice.status?.shardSelector || undefined;
    return urls;
  }

  #problemOf({ status }: Slice, usableUrls: readonly string[]): Unhealthy | undefined {
    const [conditions, endpoints] = [status?.conditions ?? [], status?.endpoints ?? []];
    if (conditions.length + endpoints.length === 0) {
      return this.#fault("not-installed", "has no status yet; if that lasts, check kcp's controllers");
    }
    const failed = conditions.find((condition) => condition.status !== "True");
    if (failed) return this.#fault("not-installed", `is not ${failed.type}: ${failed.message ?? ""}`);
    if (usableUrls.length === endpoints.length) return undefined;
    return this.#fault("source-down", "lists a URL that is not https; check each Shard's URLs");
  }

  #settle(validSinceMs: number): void {
    const settled = (): void => {
      this.#settling = undefined;
      this.#listener.healthChanged();
    };
    // kcp's clock may be ahead of ours.
    const waitMs = Math.min(SETTLE_MS, validSinceMs + SETTLE_MS - Date.now());
    clearTimeout(this.#settling);
    this.#settling = waitMs > 0 ? setTimeout(settled, waitMs) : undefined;
  }

  #fault(reason: Unhealthy["reason"], what: string): Unhealthy {
    return unhealthy(reason, printable(`the APIExportEndpointSlice ${this.#name} ${what}`));
  }

  #logProblem(): void {
    if (!this.#reflector.health.ready) return;
    if (this.#problem) this.#failureLog.report(this.#problem.detail);
    else this.#failureLog.clear();
  }
}

/** Credentials that were given for TLS never travel without it. */
export function mayHaveCredentials(url: string, server: string): boolean {
  const protocol = URL.parse(url)?.protocol;
  return protocol === "https:" || protocol === new URL(server).protocol;
}

/** When the last of the slice's conditions turned true, by kcp's clock. It is 0 if the conditions have no times. */
function validSince({ status }: Slice): number {
  const times = status?.conditions?.map(({ lastTransitionTime = "" }) => Date.parse(lastTransitionTime) || 0);
  return Math.max(0, ...(times ?? []));
}

/**
 * Returns an identifier that differs between exports and between installations. If the export's workspace has a
 * random id, the identifier stays the same when the export is deleted and applied again.
 */
export async function exportMark(client: ApiClient, name: string, signal: AbortSignal): Promise<string> {
  const query = { fieldSelector: `metadata.name=${name}` };
  const [slice] = sliceListSchema.parse(await client.request(collectionPath(ENDPOINT_SLICES), { query, signal })).items;
  if (!slice) throw new Unready("not-installed", missing(client.server, name).detail);
  const { uid, ownerReferences } = slice.metadata;
  const cluster = clusterOf(slice.metadata) ?? "";
  if (RANDOM_CLUSTER_ID.test(cluster)) return `export:${cluster}/${name}`;
  return `export:${ownerReferences?.find(({ kind }) => kind === "APIExport")?.uid ?? uid}`;
}

function missing(server: string, name: string): Unhealthy {
  const detail = `${server} has no APIExportEndpointSlice ${name}; check --kcp-export, and the context's workspace`;
  return unhealthy("not-installed", detail);
}
