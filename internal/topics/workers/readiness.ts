import { z } from "zod";
import { checker } from "../../../api/check.ts";
import type { Resource } from "../../../api/kubernetes.ts";
import type { LabelSelector } from "../../runtime/label-selector.ts";
import type { Input } from "../../runtime/projection.ts";
import type { Query } from "../../runtime/source.ts";
import { type DiscoveryOptions, selectorOf, sharedPods } from "../discovery-options.ts";
import { checkPod } from "../pods.ts";

const ENDPOINT_SLICES: Resource = {
  group: "discovery.k8s.io",
  version: "v1",
  plural: "endpointslices",
  kind: "EndpointSlice",
};

/** The container whose DynamoWorkerMetadata has the bare name of its pod. */
const MAIN_CONTAINER = "main";

/** A pod or container that may be a worker, as one EndpointSlice or Pod describes it. */
export interface Candidate {
  /** The name that its DynamoWorkerMetadata would have. */
  readonly name: string;
  readonly pod: string;
  readonly podUid: string;
  readonly container: string | null;
  readonly ready: boolean;
}

const endpointSchema = z.object({
  conditions: z.object({ ready: z.boolean().nullish() }).nullish(),
  targetRef: z.object({ name: z.string().optional(), uid: z.string().optional() }).nullish(),
});
const checkSlice = checker(z.object({ endpoints: z.array(endpointSchema).nullish() }));

export function readinessInput(options: DiscoveryOptions): Input<readonly Candidate[]> {
  const workers = selectorOf(options, "workersSelector");
  return options.workersMode === "container"
    ? containerReadiness(workers, sharedPods(options))
    : sliceReadiness(workers);
}

/** Pod mode. As in Dynamo, and against the Kubernetes convention, an endpoint with no `ready` is not ready. */
function sliceReadiness(selector: LabelSelector): Input<readonly Candidate[]> {
  return {
    from: { resource: ENDPOINT_SLICES, labelSelector: selector.text },
    read: (body) =>
      (checkSlice(body).endpoints ?? []).flatMap(({ conditions, targetRef }) => {
        const { name, uid } = targetRef ?? {};
        return name && uid ? { name, pod: name, podUid: uid, container: null, ready: conditions?.ready === true } : [];
      }),
  };
}

/** Container mode. Only a container's own `ready` counts: not the pod's phase, conditions or deletion. */
function containerReadiness(selector: LabelSelector, pods: Query): Input<readonly Candidate[]> {
  return {
    from: pods,
    read(body) {
      const { metadata, status } = checkPod(body);
      if (!selector.matches(metadata.labels)) return undefined;
      return status?.containerStatuses?.map(({ name: container, ready = false }) => ({
        name: container === MAIN_CONTAINER ? metadata.name : `${metadata.name}-${container}`,
        pod: metadata.name,
        podUid: metadata.uid,
        container,
        ready,
      }));
    },
  };
}

/** Holds the candidates for each name, from all slices or pods. */
export class ReadinessIndex {
  readonly #candidates = new Map<string, readonly Candidate[]>();

  names(): Iterable<string> {
    return this.#candidates.keys();
  }

  /** Replaces the candidates that one object gave. Returns the names whose ready pod has changed. */
  replace(before: readonly Candidate[] = [], after: readonly Candidate[] = []): string[] {
    const earlier = new Map([...before, ...after].map(({ name }) => [name, this.readyPod(name)]));
    for (const candidate of before) {
      const others = this.#candidates.get(candidate.name)?.filter((other) => other !== candidate) ?? [];
      if (others.length > 0) this.#candidates.set(candidate.name, others);
      else this.#candidates.delete(candidate.name);
    }
    for (const candidate of after) {
      this.#candidates.set(candidate.name, [...(this.#candidates.get(candidate.name) ?? []), candidate]);
    }
    return [...earlier].filter(([name, pod]) => uidOf(pod) !== uidOf(this.readyPod(name))).map(([name]) => name);
  }

  /** The one ready pod of that name. If two pods are ready, nobody can tell which of them wrote the metadata. */
  readyPod(name: string): Candidate | "not-ready" | "ambiguous-pod" {
    const [first, ...others] = this.#candidates.get(name)?.filter(({ ready }) => ready) ?? [];
    if (!first) return "not-ready";
    return others.every(({ podUid }) => podUid === first.podUid) ? first : "ambiguous-pod";
  }
}

function uidOf(pod: Candidate | string): string | undefined {
  return typeof pod === "string" ? undefined : pod.podUid;
}
