import type { KubeAccess, Manifest, Stored } from "../../../internal/local-servers/kube-admin.ts";
import { type BusOptions, connect } from "../../../src/index.ts";
import { startedBus } from "../../bus/harness.ts";
import { closedAfter, privateNats } from "../../support/index.ts";

export const EXPORT_NAME = "computecontracts";
export const PROVIDER = "root:provider";

/** What an administrator does to a kcp, be it real or the stand-in. Each step resolves once it has taken effect. */
export interface TestKcp {
  /** The bus's own user, in the export's workspace. */
  readonly access: KubeAccess;
  readonly kubeconfig: string;
  /** Its parent must exist. */
  createWorkspace(path: string): Promise<void>;
  deleteWorkspace(path: string): Promise<void>;
  bind(path: string): Promise<void>;
  unbind(path: string): Promise<void>;
  create(path: string, object: Manifest): Promise<Stored>;
  patchStatus(path: string, object: Manifest, status: object): Promise<unknown>;
  delete(path: string, object: Manifest): Promise<void>;
  stop(): Promise<void>;
  start(): Promise<void>;
}

export async function boundWorkspace(kcp: TestKcp, path: string, ...objects: Manifest[]): Promise<string> {
  await kcp.createWorkspace(path);
  await kcp.bind(path);
  for (const object of objects) await kcp.create(path, object);
  return path;
}

export function busOn(kcp: TestKcp, options: BusOptions = {}) {
  return startedBus({ kubeconfig: kcp.kubeconfig, kcpExport: EXPORT_NAME, ...options });
}

/** A bus that publishes to a NATS server of its own, and a client of that server. */
export async function publishedBusOn(kcp: TestKcp, options: BusOptions = {}) {
  const nats = await privateNats();
  const start = () => busOn(kcp, { ...options, nats: { servers: nats.url } });
  const bus = await start();
  return { nats, bus, start, client: closedAfter(await connect({ servers: nats.url })) };
}

/** Each record as `workspace name`, sorted. */
export async function placesIn(reader): Promise<string[]> {
  return (await reader.list()).map(({ workspace, name }) => `${workspace} ${name}`).sort();
}
