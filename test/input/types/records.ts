// This file is compiled, and never run.
import type { Change, Present, Workspace } from "../../../src/client/index.ts";

export async function getAndList({ events, contracts, cache, workers }: Workspace): Promise<unknown[]> {
  const record = await events.get("key");
  const phase: string | undefined = record?.event.status?.phase ?? record?.contract?.status?.phase;
  const tier: string | undefined = record?.event.metadata.labels?.tier;
  const cpus: (number | undefined)[] = (await contracts.list()).map(({ contract }) => contract.spec?.cpus);
  const tenants = (await cache.list()).map((held) => held.kind === "CacheTenant" && held.object.spec?.tenantID);
  const isCut: boolean | undefined = record?.truncated;
  // @ts-expect-error A truncated event has no spec.
  const key = record?.event.spec.key;
  // @ts-expect-error A truncated worker has no endpoints.
  const endpoints = (await workers.get("w"))?.worker.endpoints.length;
  return [phase, tier, cpus, tenants, isCut, key, endpoints];
}

export function observerMustRuleOutTruncated(change: Change<"events">): unknown {
  // @ts-expect-error An observer acts on what it is given, so it must decide what a truncated record means.
  return !change.gone && change.event.status;
}

export async function waitFor({ events, engines }: Workspace): Promise<unknown[]> {
  const inferred = await events.waitFor((change) => !change.gone && !change.truncated);
  const declared = await events.waitFor((change): change is Present<"events"> => !change.gone && change.name === "a");
  const returned = await events.waitFor(
    (change) => !change.gone && !change.truncated && change.event.spec?.key && change,
  );
  const gone = await events.waitFor((change) => (change.gone && change.name === "a" ? change : undefined));
  const pod = await engines.waitFor((change) => !change.gone && !change.truncated && change.kind === "vllm" && change);
  const any = await events.waitFor((change) => change.name === "a");
  // @ts-expect-error The function admits a gone.
  const event = any.event;
  // @ts-expect-error Only the change itself, or true, says that it matches.
  await events.waitFor((change) => !change.gone && change.event);
  // @ts-expect-error A promise is always true.
  await events.waitFor(async (change) => change);
  return [inferred.event.spec, declared.event.spec, returned.event.spec, gone.unmatched, pod.engine.zmqPort, event];
}

export async function conditionalWrites(
  { events }: Workspace,
  { event, contract }: Extract<Present<"events">, { truncated?: false }>,
): Promise<void> {
  const at = { ...event.metadata, ifVersion: event.metadata.resourceVersion };
  await events.create({ name: "e", owner: contract?.metadata, annotations: {}, spec: {}, status: event.status });
  await events.apply({ ...at, spec: {} });
  await events.setStatus(at, {});
  await events.delete(at);
  // @ts-expect-error Only `create` takes a status.
  await events.apply({ name: "e", spec: {}, status: {} });
  // @ts-expect-error A new event has no version.
  await events.create({ name: "e", spec: {}, ifVersion: "1" });
}
