// Exit handlers do not run after SIGKILL or a crash. So each thing to clean up gets a shell that waits on a pipe from
// this process: however this process ends, the pipe closes and the shell does the work.
import { spawn } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** Returns a function that cancels the clean-up. `command` finds its argument in `$1`. */
function afterThisProcess(command: string, argument: string): () => void {
  const guard = spawn("/bin/sh", ["-c", `read _; ${command}`, "contractbus-guard", argument], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  guard.unref();
  (guard.stdin as Socket).unref();
  return () => void guard.kill("SIGKILL");
}

/** Returns a function to call once that process has ended, since its id may then be given to another. */
export function killAfterThisProcess(pid: number): () => void {
  return afterThisProcess('kill -9 "$1"', String(pid));
}

export interface TemporaryDirectory {
  readonly path: string;
  remove(): Promise<void>;
}

/** Makes a directory that only this user can read. It is removed, at the latest, just after this process ends. */
export async function temporaryDirectory(purpose: string, parent: string = tmpdir()): Promise<TemporaryDirectory> {
  const path = await mkdtemp(join(parent, `contractbus-${purpose}-`));
  // The second try is for files that a server wrote in its last moment.
  const cancel = afterThisProcess('rm -rf "$1"; sleep 1; rm -rf "$1"', path);
  return {
    path,
    async remove() {
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
      cancel();
    },
  };
}
