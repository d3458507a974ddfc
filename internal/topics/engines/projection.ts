import { recordId } from "../../../api/addresses.ts";
import { MASTER_NAME, type MooncakeResolution } from "../../../api/engines.ts";
import { defineProjection, type Input, type Join, type Projection, type Tables } from "../../runtime/projection.ts";
import type { Query } from "../../runtime/source.ts";
import { byPodName, type EnginePod, type EngineRules, type MasterPod, readEnginePod } from "./engine-pods.ts";
import { UNRESOLVED } from "./segments.ts";

const MASTER_ID = recordId({ topic: "engines", category: "mooncake", name: MASTER_NAME });
const VLLM_PREFIX = recordId({ topic: "engines", category: "vllm", name: "" });

/**
 * What the latest good poll showed: a vLLM pod's segment, or that a master answered (a standby does not answer).
 * An answer holds only for the pod with this UID and IP, never for a later pod with the same name or IP.
 */
export interface Answer {
  readonly uid: string;
  readonly podIP: string;
  /** The segment of a vLLM pod. A master's answer has no segment. */
  readonly mooncake?: MooncakeResolution;
}

interface Values {
  pods: EnginePod;
  answers: Answer;
}

/** One record for each ready vLLM pod, with its Mooncake segment, and one for the Mooncake master. */
export function enginesProjection(rules: EngineRules, pods: Query, answers: Input<Answer>): Projection {
  return defineProjection<Values>({
    topic: "engines",
    inputs: { pods: { from: pods, read: (body) => readEnginePod(body, rules) }, answers },
    restores: true,
    join: joinEngines,
  });
}

export function isAnswerFor(answer: Answer | undefined, pod: EnginePod | undefined): boolean {
  return pod !== undefined && pod.kind !== "not-ready" && answer?.uid === pod.uid && answer.podIP === pod.engine.podIP;
}

function joinEngines({ pods, answers }: Tables<Values>): Join<Values> {
  const masters = new Map<string, MasterPod>();
  /** The answers that were stored before a restart. Each is used until the master gives a new answer for that pod. */
  const restored = new Map<string, Answer>();
  let publishedMasterUid: string | undefined;

  /** If no master answers, keeps the published master. Failing that it picks only a lone master, as any other may be a standby. */
  function chooseMaster(): MasterPod | undefined {
    const ready = [...masters.values()].sort(byPodName);
    return (
      ready.find((master) => isAnswerFor(answers.get(master.engine.pod), master)) ??
      ready.find(({ uid }) => uid === publishedMasterUid) ??
      (ready.length === 1 ? ready[0] : undefined)
    );
  }

  return {
    changed: {
      pods(name, _, after) {
        if (!isAnswerFor(restored.get(name), after)) restored.delete(name);
        const wasMaster = masters.delete(name);
        if (after?.kind === "mooncake") masters.set(name, after);
        return wasMaster || masters.has(name) ? [VLLM_PREFIX + name, MASTER_ID] : [VLLM_PREFIX + name];
      },
      answers(name) {
        restored.delete(name);
        return [masters.has(name) ? MASTER_ID : VLLM_PREFIX + name];
      },
    },
    record(id) {
      if (id === MASTER_ID) {
        const master = chooseMaster();
        publishedMasterUid = master?.uid;
        return master && engineRecord("mooncake", MASTER_NAME, master.uid, master.engine);
      }
      const name = id.slice(VLLM_PREFIX.length);
      const pod = pods.get(name);
      if (pod?.kind !== "vllm") return undefined;
      const answer = [answers.get(name), restored.get(name)].find((candidate) => isAnswerFor(candidate, pod));
      return engineRecord("vllm", name, pod.uid, { ...pod.engine, mooncake: answer?.mooncake ?? UNRESOLVED });
    },
    restore(data) {
      if (data.gone || data.truncated || !("engine" in data)) return [];
      if (data.kind === "mooncake") {
        publishedMasterUid = data.uid;
        return [MASTER_ID];
      }
      const { name, uid, engine } = data;
      if (!answers.has(name)) restored.set(name, { uid, podIP: engine.podIP, mooncake: engine.mooncake });
      return [VLLM_PREFIX + name];
    },
    *exclusions() {
      const chosen = chooseMaster();
      for (const [name, pod] of pods) {
        if (pod.kind === "not-ready") yield [name, "not-ready"];
        else if (pod.kind === "mooncake" && pod !== chosen) yield [name, "spare-master"];
      }
    },
  };
}

function engineRecord(kind: "vllm" | "mooncake", name: string, uid: string, engine: object) {
  return { category: kind, name, uid, fields: { kind: `"${kind}"`, engine: JSON.stringify(engine) } };
}
