import { UsageError } from "../../../api/errors.ts";
import type { Source } from "../../runtime/source.ts";

export const CACHE_DEFAULTS = { cacheIntervalMs: 30_000 };

export interface CacheOptions extends Partial<typeof CACHE_DEFAULTS> {
  cacheSnapshotUrls?: readonly string[];
  cacheTokenFile?: string;
}

const SOURCE_AND_URL = /^(?:(?<source>.+?)=)??(?<url>https?:\/\/.*)$/i;

/** Throws a UsageError unless each snapshot URL is valid and belongs to a Kubernetes source that has no other URL. */
export function checkSnapshotUrls(options: CacheOptions, sources: readonly Pick<Source, "name" | "claim">[]): void {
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

/** Undefined if that source is not polled. The URL may hold a password. */
export function snapshotUrlOf(options: CacheOptions, source: string): string | undefined {
  return snapshotUrls(options).find((entry) => (entry.source ?? source) === source)?.url;
}

/** No message quotes an entry, which may hold a password. */
function snapshotUrls({ cacheSnapshotUrls = [] }: CacheOptions): { source: string | undefined; url: string }[] {
  return cacheSnapshotUrls.map((entry) => {
    const { source, url = "" } = SOURCE_AND_URL.exec(entry)?.groups ?? {};
    if (URL.canParse(url)) return { source, url };
    throw new UsageError(
      "a cache snapshot URL is written URL or SOURCE=URL, where URL starts with http:// or https://",
    );
  });
}
