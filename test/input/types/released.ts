// This file is compiled, and never run. It compiles against release 0.1.0 too, so it may only grow.
import type {
  Change,
  ContractEvent,
  ListOptions,
  Present,
  TopicName,
  TopicReader,
  Workspace,
} from "../../../src/client/index.ts";

export async function narrowing({ events, workers, engines, cache }: Workspace): Promise<unknown[]> {
  const seen: unknown[] = [];
  for (const record of await events.list()) {
    if (record.truncated) seen.push(record.event.metadata.uid);
    else seen.push(record.event satisfies ContractEvent, record.event.spec?.key, record.event.novel);
    if ("spec" in record.event) seen.push(record.event.spec?.key, record.event.metadata.labels, record.event.novel);
  }
  for (const { worker } of await workers.list()) if ("endpoints" in worker) seen.push(worker.endpoints.length);
  for (const { engine } of await engines.list()) if ("zmqPort" in engine) seen.push(engine.mooncake.resolved);
  for (const held of await cache.list()) {
    if (!held.truncated && held.kind === "CacheIndex") seen.push(held.object.status?.replicas);
  }
  const whole = (await events.list()).filter((record) => !record.truncated);
  return [...seen, whole.map(({ event }) => event.spec)];
}

export async function mixing({ events, cache }: Workspace, change: Change<"events">): Promise<Change<"events">[]> {
  const [records, objects] = [await events.list(), await cache.list()];
  if (!change.gone) records.push(change);
  cache.observe((object) => void (object.gone || objects.push(object)));
  return records;
}

export async function waiting({ events }: Workspace): Promise<unknown[]> {
  let last = await events.waitFor((change) => change.name === "a");
  const seen = ["event" in last && last.event.metadata.uid, last.gone && last.movedTo];
  last = await events.waitFor((change) => change.gone);
  let never = await events.waitFor(() => false);
  never = last;
  const present = await events.waitFor<Present<"events">>((change): change is Present<"events"> => !change.gone);
  const matches: Parameters<typeof events.waitFor>[0] = (change) => change.name === "a";
  return [seen, never, present.event.metadata.name, await events.waitFor(matches)];
}

export async function anyTopic<Topic extends TopicName>(
  reader: TopicReader<Topic>,
  options: ListOptions,
): Promise<Change<Topic>[]> {
  const records: Present<Topic>[] = await reader.list(options);
  return records.filter(({ key, name, workspace }) => key + name + workspace);
}

export function everyTopic(change: Change, records: Present[]): void {
  if (!change.gone) records.push(change);
}

export function aFake(
  records: Extract<Change<"contracts">, { gone: false }>[],
): Pick<TopicReader<"contracts">, "list"> {
  return { list: async () => records };
}
