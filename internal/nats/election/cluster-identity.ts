import { UsageError } from "../../../api/errors.ts";
import { isSameCluster } from "../../../api/workspaces.ts";
import { retry } from "../../async/index.ts";
import type { Source } from "../../runtime/source.ts";

/** Asks the source's cluster who it is, until it answers. `onFailure` is called after each attempt that fails. */
export function identify(source: Source, signal: AbortSignal, onFailure: () => void): Promise<string> {
  return retry(() => source.identify(signal), {
    signal,
    onFailure() {
      signal.throwIfAborted();
      onFailure();
    },
  });
}

/** Throws a UsageError if the source's name is stored for another cluster. */
export function checkCluster(source: string, cluster: string, stored: Iterable<string | undefined>): void {
  if ([...stored].every((other) => other === undefined || isSameCluster(cluster, other))) return;
  throw new UsageError(
    `the source name ${JSON.stringify(source)} belongs to another cluster on this bus: give this one another alias ` +
      "or --cluster-name, or if the other is gone for good, remove it with `contractbus forget`",
  );
}
