import type { MooncakeMasterEngine, VllmEngine } from "../../../../api/engines.ts";
import type { Change } from "../../../../api/topics.ts";
import { frozen } from "../../../reader/frozen.ts";
import { MultiMap } from "../../../runtime/multi-map.ts";

interface PodIdentity {
  readonly name: string;
  readonly uid: string;
}

export type HeldPod = PodIdentity & Readonly<VllmEngine>;
export type HeldMaster = PodIdentity & Readonly<Omit<MooncakeMasterEngine, "pod">>;

/** The slot of the master. Every other slot is a pod's IP. */
export const MASTER_SLOT = "master";

/** A workspace's engine records, with the vLLM pods by IP. A truncated record has no ports, and so counts as gone. */
export class EngineTable {
  readonly #byName = new Map<string, HeldPod>();
  readonly #byIP = new MultiMap<string, HeldPod>();
  #master: HeldMaster | undefined;

  get master(): HeldMaster | undefined {
    return this.#master;
  }

  /** If pods share an IP, as on a host's network, returns the last by name, so that every subscriber picks the same pod. */
  pod(podIP: string): HeldPod | undefined {
    let last: HeldPod | undefined;
    for (const pod of this.#byIP.get(podIP)) if (!last || pod.name > last.name) last = pod;
    return last;
  }

  podIPs(): Set<string> {
    return new Set(Array.from(this.#byName.values(), ({ podIP }) => podIP));
  }

  /** Returns the slots that the change may have altered. */
  apply(change: Change<"engines">): string[] {
    const whole = change.gone || change.truncated ? undefined : frozen(change);
    if (change.kind === "mooncake") {
      this.#master = undefined;
      if (whole?.kind === "mooncake") {
        const { pod, ...engine } = whole.engine;
        this.#master = { name: pod, uid: whole.uid, ...engine };
      }
      return [MASTER_SLOT];
    }
    const before = this.#byName.get(change.name);
    const after = whole?.kind === "vllm" ? { name: whole.name, uid: whole.uid, ...whole.engine } : undefined;
    if (before) {
      this.#byName.delete(before.name);
      this.#byIP.delete(before.podIP, before);
    }
    if (after) {
      this.#byName.set(after.name, after);
      this.#byIP.add(after.podIP, after);
    }
    return [before, after].flatMap((pod) => pod?.podIP ?? []);
  }
}
