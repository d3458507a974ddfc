import { execFile } from "node:child_process";
import { accessSync, constants, statSync } from "node:fs";
import { basename, delimiter, resolve } from "node:path";

const COMMAND_TIMEOUT_MS = 15 * 60_000;

export function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** Every program of this name on the PATH, in order. */
export function onPath(name: string, env: NodeJS.ProcessEnv): string[] {
  const folders = (env.PATH ?? "").split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, name)).filter(isExecutable);
}

/** Resolves with the program's standard output, or rejects with the last line of its error output. */
export function run(program: string, args: readonly string[], env: NodeJS.ProcessEnv, cwd?: string): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { env, cwd, timeout: COMMAND_TIMEOUT_MS, maxBuffer: 64 * 1024 * 1024 };
    execFile(program, args, options, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const lastLine = (stderr.trim() || stdout.trim() || error.message.trim()).split("\n").at(-1) ?? "";
      // A package mirror's address may hold a password.
      reject(new Error(`${basename(program)} failed: ${lastLine.replace(/\/\/[^/\s]*@/g, "//")}`, { cause: error }));
    }).stdin?.end();
  });
}
