import { UsageError } from "../../api/errors.ts";
import type { Source } from "../../internal/runtime/source.ts";
import { CachePoller } from "../../internal/topics/cache/poller/poller.ts";
import { type BusOptions, DEFAULTS } from "../settings/options.ts";
import type { LeaderContext } from "./leader-context.ts";

const SOURCE_AND_URL = /^(?:(?<source>.+?)=)??(?<url>https?:\/\/.*)$/i;

/** Throws a UsageError unless each snapshot URL is sound, and is the only one of a Kubernetes source of this bus. */
export function checkSnapshotUrls(options: BusOptions, sources: readonly Pick<Source, "name" | "claim">[]): void {
  const polled = new Set<string>();
  for (const { source: name } of snapshotUrls(options)) {
    const source = name === undefined && sources.length === 1 ? sources[0] : sources.find((each) => each.name === name);
    if (!source) {
      const names = sources.map((each) => JSON.stringify(each.name)).join(", ");
      throw new UsageError(`a cache snapshot URL must name its source, as SOURCE=URL; the sources are ${names}`);
    }
    const which = `source ${JSON.stringify(source.name)}`;
    if (source.claim.kind === "kcp") throw new UsageError(`${which} is kcp, which has no cache snapshot to poll`);
    if (polled.has(source.name)) throw new UsageError(`${which} has two cache snapshot URLs; give it one`);
    polled.add(source.name);
  }
}

/** Undefined if that source is not polled. It may hold a password. */
export function snapshotUrlOf(options: BusOptions, source: string): string | undefined {
  return snapshotUrls(options).find((entry) => (entry.source ?? source) === source)?.url;
}

/** The duty of polling a source's snapshot, if it has one. */
export function pollCacheSnapshot(context: LeaderContext): void {
  const { source, signal, options } = context;
  const url = snapshotUrlOf(options, source.name);
  if (url === undefined || signal.aborted) return;
  const poller = new CachePoller({ ...context, url, tokenFile: options.cacheTokenFile });
  void poller.run(options.cacheIntervalMs ?? DEFAULTS.cacheIntervalMs);
}

/** No message quotes an entry, which may hold a password. */
function snapshotUrls({ cacheSnapshotUrls = [] }: BusOptions): { source: string | undefined; url: string }[] {
  return cacheSnapshotUrls.map((entry) => {
    const { source, url = "" } = SOURCE_AND_URL.exec(entry)?.groups ?? {};
    if (URL.canParse(url)) return { source, url };
    throw new UsageError(
      "a cache snapshot URL is written URL or SOURCE=URL, where URL starts with http:// or https://",
    );
  });
}
