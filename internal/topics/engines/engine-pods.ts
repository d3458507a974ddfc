import { isIP } from "node:net";
import type { MooncakeMasterEngine, VllmEngine } from "../../../api/engines.ts";
import { DISCOVERY_DEFAULTS, type DiscoveryOptions, selectorOf } from "../discovery-options.ts";
import { checkPod, type Pod } from "../pods.ts";

/** Says which pods are engines, and where their ports are. */
export type EngineRules = Readonly<ReturnType<typeof engineRules>>;

export function engineRules(options: DiscoveryOptions) {
  return {
    vllmSelector: selectorOf(options, "vllmSelector"),
    vllmZmqPortName: options.vllmZmqPortName ?? DISCOVERY_DEFAULTS.vllmZmqPortName,
    mooncakeSelector: selectorOf(options, "mooncakeSelector"),
    mooncakeHttpPortName: options.mooncakeHttpPortName ?? DISCOVERY_DEFAULTS.mooncakeHttpPortName,
    mooncakeRpcPortName: options.mooncakeRpcPortName ?? DISCOVERY_DEFAULTS.mooncakeRpcPortName,
    mooncakeHttpPort: options.mooncakeHttpPort ?? DISCOVERY_DEFAULTS.mooncakeHttpPort,
    mooncakeRpcPort: options.mooncakeRpcPort ?? DISCOVERY_DEFAULTS.mooncakeRpcPort,
  };
}

export interface VllmPod {
  readonly kind: "vllm";
  readonly uid: string;
  /** `podIP` comes first. A dual-stack pod may register its segment under either address. */
  readonly ips: readonly string[];
  readonly engine: Omit<VllmEngine, "mooncake">;
}

export interface MasterPod {
  readonly kind: "mooncake";
  readonly uid: string;
  readonly engine: MooncakeMasterEngine;
}

export type EnginePod = VllmPod | MasterPod | { readonly kind: "not-ready" };

/** Undefined for a pod that is not an engine. A pod with the labels of both kinds counts as a vLLM pod. */
export function readEnginePod(body: unknown, rules: EngineRules): EnginePod | undefined {
  const pod = checkPod(body);
  const { name, uid, labels = {} } = pod.metadata;
  const isVllm = rules.vllmSelector.matches(labels);
  if (!isVllm && !rules.mooncakeSelector.matches(labels)) return undefined;

  const { phase, conditions, podIP = "", podIPs = [] } = pod.status ?? {};
  const isReady = phase === "Running" && conditions?.some(({ type, status }) => type === "Ready" && status === "True");
  if (!isReady || !isIP(podIP)) return { kind: "not-ready" };

  if (isVllm) {
    const ips = [...new Set([podIP, ...podIPs.map(({ ip }) => ip)])];
    return { kind: "vllm", uid, ips, engine: { podIP, zmqPort: portOf(pod, rules.vllmZmqPortName) ?? 0, labels } };
  }
  const httpPort = portOf(pod, rules.mooncakeHttpPortName) ?? rules.mooncakeHttpPort;
  const rpcPort = portOf(pod, rules.mooncakeRpcPortName) ?? rules.mooncakeRpcPort;
  return { kind: "mooncake", uid, engine: { pod: name, podIP, httpPort, rpcPort, labels } };
}

/** If several masters answer, this order makes every replica of the bus pick the same master. */
export function byPodName(a: MasterPod, b: MasterPod): number {
  return a.engine.pod < b.engine.pod ? -1 : 1;
}

function portOf({ spec }: Pod, name: string): number | undefined {
  return spec?.containers?.flatMap(({ ports }) => ports ?? []).find((port) => port.name === name)?.containerPort;
}
