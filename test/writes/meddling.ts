import { CONTRACT_EVENTS } from "../../api/resources.ts";
import { writeEvent } from "../../internal/kube/writes.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { openSources } from "../../src/server/sources.ts";
import { closedAfter } from "../support/index.ts";

/** Writes to a real API server, as a process of its own would. `around` gets each request, and the call that sends it. */
export async function meddledWriter({ kubeconfig, workspace }, around) {
  const source = closedAfter(openSources({ kubeconfig }, new Telemetry())[0]);
  const collection = await source.collection(workspace, CONTRACT_EVENTS);
  const methods = [];
  const request = async (asked) => {
    methods.push(asked.method ?? "GET");
    return around(asked, () => collection.request(asked));
  };
  const write = (verb, body, signal = AbortSignal.timeout(30_000)) =>
    writeEvent(
      { collection: async () => ({ request }), writeTraces: source.writeTraces },
      workspace,
      { verb, body },
      signal,
    );
  return { write, methods };
}

export function beforePatch(meddle) {
  return async ({ method }, send) => {
    if (method === "PATCH") await meddle();
    return send();
  };
}
