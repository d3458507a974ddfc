import { stat } from "node:fs/promises";
import { codeOf } from "../../api/errors.ts";
import { every } from "../../internal/async/index.ts";

const POLL_MS = 500;

/**
 * Calls `changed` once at first, and then after each change of a file, until `signal` aborts. It polls, since that also
 * sees a swapped symbolic link, which is how a mounted ConfigMap changes. A file that is still being written is left
 * until two polls agree.
 */
export function followFile(path: string, changed: () => void, signal: AbortSignal): Promise<void> {
  let [told, seen] = ["", ""];
  const poll = async (): Promise<void> => {
    const before = seen;
    seen = await stat(path).then(({ dev, ino, size, ctimeMs }) => `${dev} ${ino} ${size} ${ctimeMs}`, codeOf);
    if (seen !== before || seen === told || signal.aborted) return;
    told = seen;
    changed();
  };
  return every(POLL_MS, poll, { signal });
}
