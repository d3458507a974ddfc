import { copyFile, mkdir, rename } from "node:fs/promises";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { isExecutable, onPath, run } from "./commands.ts";
import { type Installer, installersFor } from "./installers.ts";
import { temporaryDirectory } from "./leftovers.ts";
import { type ProgramName, RECIPES } from "./recipes.ts";

export interface SearchOptions {
  /** Called as each slow step begins. */
  readonly onProgress?: (step: string) => void;
  readonly env?: NodeJS.ProcessEnv;
  /** Stands in for the scheme and host of the makers' sites. */
  readonly mirror?: string;
}

/**
 * The path of a program. It looks at the program's variable, the PATH and the cache, and then fills the cache from
 * the machine's package managers or, last, from the maker's release.
 */
export async function findProgram(name: ProgramName, options: SearchOptions = {}): Promise<string> {
  const { env = process.env, onProgress, mirror } = options;
  const chosen = chosenByVariable(name, env);
  if (chosen) return chosen;

  const cache = resolve(env.XDG_CACHE_HOME || join(env.HOME || homedir(), ".cache"), "contractbus");
  const cached = join(cache, name);
  const failures: string[] = [];
  const attempt = (place: string, work: Promise<void>): Promise<boolean> =>
    work.then(
      () => true,
      (error: Error) => {
        failures.push(`${place}: ${error.message}`);
        return false;
      },
    );

  for (const path of [...onPath(name, env), cached].filter(isExecutable)) {
    // A program is run only if its version matters, since some kubectl wrappers call the user's cluster at every start.
    if (!RECIPES[name].oldestVersion || (await attempt(path, checkVersion(name, path, env)))) return path;
  }
  for (const installer of installersFor(RECIPES[name], env, mirror)) {
    onProgress?.(`Getting ${name} from ${installer.origin}, to keep in ${cache}`);
    if (await attempt(installer.origin, install(name, installer, cache, env))) return cached;
  }
  throw new Error([`cannot find or fetch ${name}`, ...failures, remedy(name)].join("\n"));
}

function chosenByVariable(name: ProgramName, env: NodeJS.ProcessEnv): string | undefined {
  const { variable } = RECIPES[name];
  const value = env[variable ?? "KUBEBUILDER_ASSETS"];
  if (!value) return undefined;
  const path = variable === "NATS_SERVER_BIN" ? (onPath(value, env)[0] ?? resolve(value)) : resolve(value, name);
  if (isExecutable(path)) return path;
  if (variable) throw new Error(`${variable} is set, but ${path} is not a program; correct it, or unset it`);
  return undefined;
}

/** Rejects if the program does not run on this machine, or is too old. */
async function checkVersion(name: ProgramName, path: string, env: NodeJS.ProcessEnv): Promise<void> {
  const { versionArguments, oldestVersion } = RECIPES[name];
  const version = /\d+\.\d+\.\d+/.exec(await run(path, versionArguments, env))?.[0];
  if (oldestVersion && version && version.localeCompare(oldestVersion, "en", { numeric: true }) < 0) {
    throw new Error(`version ${version} is older than ${oldestVersion}`);
  }
}

/** The program enters the cache whole or not at all, so several processes may do this at once. */
async function install(name: ProgramName, installer: Installer, cache: string, env: NodeJS.ProcessEnv): Promise<void> {
  await mkdir(cache, { recursive: true });
  const scratch = await temporaryDirectory("download", cache);
  try {
    const copy = join(scratch.path, name);
    await copyFile(join(await installer.unpack(scratch.path), name), copy);
    await checkVersion(name, copy, env);
    await rename(copy, join(cache, name));
  } finally {
    await scratch.remove();
  }
}

function remedy(name: ProgramName): string {
  const { variable, condaPackage, oldestVersion } = RECIPES[name];
  const program = oldestVersion ? `${name} ${oldestVersion} or later` : name;
  const byVariable = variable
    ? `, or set ${variable} to its ${variable === "NATS_SERVER_BIN" ? "path" : "folder"}`
    : "";
  const byManager = condaPackage ? " Or install micromamba, and it will be fetched from conda-forge." : "";
  return `Install ${program} on the PATH${byVariable}.${byManager}`;
}
