import { z } from "zod";
import { firstProblem } from "../../../api/check.ts";
import { conditionSchema, stringMapSchema } from "../../../api/kubernetes.ts";
import type { Health } from "../../runtime/source.ts";
import { Trouble } from "../../runtime/telemetry.ts";
import type { ApiClient } from "../api-client.ts";
import { printable, type Unhealthy, Unready } from "../failures.ts";
import type { SourceParts } from "../kube-source.ts";
import { collectionPath } from "../paths.ts";
import type { Reflector } from "../reflector.ts";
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
    })
    .optional(),
});
const sliceListSchema = z.object({ items: z.array(sliceSchema) });

/** Unlike `root` and the ids of home workspaces, which are the same in every installation. */
const RANDOM_CLUSTER_ID = /^[a-z0-9]{16}$/;

/** What an export's slice says. */
export interface Endpoints {
  readonly urls: readonly string[];
  /** The slice's UID. Undefined if it is missing or invalid, when kcp lists no endpoint though bindings remain. */
  readonly vouchedBy?: string;
}

export interface EndpointsListener {
  changed(endpoints: Endpoints): void;
  healthChanged(): void;
}

/** Follows the APIExportEndpointSlice of an export, which has one URL for each shard that holds a binding to it. */
export class EndpointSlice {
  readonly #server: string;
  readonly #name: string;
  readonly #trouble: Trouble;
  readonly #reflector: Reflector;
  #problem: Unhealthy | undefined;

  constructor({ client, reflectors, telemetry }: SourceParts, name: string, listener: EndpointsListener) {
    this.#server = client.server;
    this.#name = name;
    this.#trouble = new Trouble(telemetry.log, "following the export");
    this.#problem = missing(this.#server, name);
    this.#reflector = reflectors.start({
      client,
      path: collectionPath(ENDPOINT_SLICES),
      query: { resource: ENDPOINT_SLICES },
      fieldSelector: `metadata.name=${name}`,
      keyOf: (metadata) => (metadata.name === name ? name : undefined),
      reword: (health) =>
        health.reason === "not-installed"
          ? {
              ...health,
              detail: `${client.server} is not a kcp workspace; point the context at the export's workspace`,
            }
          : withRbacRemedy(health),
      sink: {
        changed: (batch) => {
          // Each in turn: an invalid state in between is what tells why an endpoint went.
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

  /** Ready only while every endpoint is known. Having none is healthy. */
  get health(): Health {
    const { health } = this.#reflector;
    return health.ready ? (this.#problem ?? health) : health;
  }

  relist(): void {
    this.#reflector.relist();
  }

  stop(): void {
    this.#reflector.stop();
  }

  #read(body: unknown): Endpoints {
    const { data: slice, error } = sliceSchema.safeParse(body);
    if (!slice) {
      const unreadable = this.#fault("source-down", `is unreadable: ${firstProblem(error)}`);
      this.#problem = body === undefined ? missing(this.#server, this.#name) : unreadable;
      return { urls: [] };
    }
    const listed = slice.status?.endpoints?.map(({ url }) => url) ?? [];
    const urls = listed.filter((url) => this.#mayHaveCredentials(url));
    const failed = slice.status?.conditions?.find(({ status }) => status !== "True");
    if (failed) this.#problem = this.#fault("not-installed", `is not ${failed.type}: ${failed.message ?? ""}`);
    else if (urls.length < listed.length) {
      this.#problem = this.#fault("source-down", "lists a URL that is not https; check each Shard's URLs");
    } else this.#problem = undefined;
    return { urls, vouchedBy: this.#problem ? undefined : slice.metadata.uid };
  }

  /** Credentials that were given for TLS never travel without it. */
  #mayHaveCredentials(url: string): boolean {
    const protocol = URL.canParse(url) ? new URL(url).protocol : undefined;
    return protocol === "https:" || protocol === new URL(this.#server).protocol;
  }

  #fault(reason: Unhealthy["reason"], what: string): Unhealthy {
    return { ready: false, reason, detail: printable(`the APIExportEndpointSlice ${this.#name} ${what}`) };
  }

  #logProblem(): void {
    if (!this.#reflector.health.ready) return;
    if (this.#problem) this.#trouble.report(this.#problem.detail);
    else this.#trouble.clear();
  }
}

/**
 * A mark that differs between exports and between installations. Where the workspace's id is enough for that,
 * the mark also survives the export being deleted and applied again.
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
  return { ready: false, reason: "not-installed", detail };
}
