import { randomBytes } from "node:crypto";
import { CONTRACT_API_VERSION } from "../../api/resources.ts";

interface Parts {
  metadata?: Record<string, unknown>;
  spec?: Record<string, unknown>;
  status?: Record<string, unknown>;
}

const PUBLIC_KEY_NSID = "com.publicdomainrelay.temp.compute.events.guest.publicKey";

export function uniqueName(prefix = "t"): string {
  return `${prefix}-${randomBytes(5).toString("hex")}`;
}

export function aContract(name: string, { metadata, spec, status }: Parts = {}) {
  return {
    apiVersion: CONTRACT_API_VERSION,
    kind: "ComputeContract",
    metadata: { name, ...metadata },
    spec: { vmName: name, cpus: 2, mem: "4Gi", ...spec },
    ...(status && { status }),
  };
}

/** With no `contract`, the event names none. */
export function anEvent(name: string, contract?: string, { metadata, spec, status }: Parts = {}) {
  return {
    apiVersion: CONTRACT_API_VERSION,
    kind: "ContractEvent",
    metadata: { name, ...metadata },
    spec: { ...(contract !== undefined && { contractRef: { name: contract } }), nsid: PUBLIC_KEY_NSID, ...spec },
    ...(status && { status }),
  };
}
