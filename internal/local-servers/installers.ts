// Each way to get a program works in a scratch folder, needs no root, and installs nothing on the machine.
import { createHash } from "node:crypto";
import { mkdir, readdir, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { onPath, run } from "./commands.ts";
import type { Recipe, Release } from "./recipes.ts";

const DOWNLOAD_TIMEOUT_MS = 15 * 60_000;

export interface Installer {
  readonly origin: string;
  /** Returns the folder, under `scratch`, that then holds the program. */
  unpack(scratch: string): Promise<string>;
}

/** Returns the installers in the order to try them. `mirror` stands in for the scheme and host of the makers' sites. */
export function installersFor(recipe: Recipe, env: NodeJS.ProcessEnv, mirror?: string): Installer[] {
  const { condaPackage, debian } = recipe;
  const release = recipe.release(`${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`);
  const installers: Installer[] = [];
  if (condaPackage) {
    installers.push({ origin: "conda-forge", unpack: (scratch) => fromCondaForge(condaPackage, scratch, env) });
  }
  if (debian) installers.push({ origin: "apt", unpack: (scratch) => fromApt(debian, scratch, env) });
  installers.push({ origin: "its maker's release", unpack: (scratch) => fromRelease(release, scratch, env, mirror) });
  return installers;
}

async function fromCondaForge(spec: string, scratch: string, env: NodeJS.ProcessEnv): Promise<string> {
  const [manager] = ["micromamba", "mamba", "conda"].flatMap((name) => onPath(name, env));
  if (!manager) throw new Error("none of micromamba, mamba and conda is on the PATH");
  const prefix = join(scratch, "environment");
  // These are Go programs, which need no other package.
  const only = ["--override-channels", "--channel", "conda-forge", "--no-deps", spec];
  await run(manager, ["create", "--yes", "--prefix", prefix, ...only], env);
  return join(prefix, "bin");
}

async function fromApt(
  debian: NonNullable<Recipe["debian"]>,
  scratch: string,
  env: NodeJS.ProcessEnv,
): Promise<string> {
  if (onPath("apt-get", env).length === 0) throw new Error("apt-get is not on the PATH");
  const apt = (...args: string[]): Promise<string> => run("apt-get", ["--quiet", ...args], env, scratch);
  await apt("download", debian.package).catch(async () => {
    // The machine's package lists are missing or old, and only root can update those.
    const config = await privateAptConfig(scratch);
    await apt("--config-file", config, "update");
    await apt("--config-file", config, "download", debian.package);
  });
  const archive = (await readdir(scratch)).find((name) => name.endsWith(".deb"));
  if (!archive) throw new Error("apt-get downloaded no package");
  await run("dpkg-deb", ["--extract", `./${archive}`, "root"], env, scratch);
  return join(scratch, "root", debian.folder);
}

/** Keeps the machine's sources and keys, but has lists of its own and runs none of the machine's update hooks. */
async function privateAptConfig(scratch: string): Promise<string> {
  await mkdir(join(scratch, "lists", "partial"), { recursive: true });
  await mkdir(join(scratch, "cache", "archives", "partial"), { recursive: true });
  const lines = [
    `Dir::State::Lists "${join(scratch, "lists")}";`,
    `Dir::Cache "${join(scratch, "cache")}";`,
    ...["Pre-Invoke", "Post-Invoke", "Post-Invoke-Success"].map((hook) => `#clear APT::Update::${hook};`),
  ];
  const path = join(scratch, "apt.conf");
  await writeFile(path, `${lines.join("\n")}\n`);
  return path;
}

async function fromRelease(
  release: Release,
  scratch: string,
  env: NodeJS.ProcessEnv,
  mirror?: string,
): Promise<string> {
  const name = basename(release.url);
  const checksums = (await download(release.checksumsUrl, mirror)).toString();
  const entries = checksums.split("\n").map((line) => line.trim().split(/\s+\*?/));
  const expected = entries.find(([, file = ""]) => basename(file) === name)?.[0];
  if (!expected) throw new Error(`${release.checksumsUrl} has no checksum for ${name}`);
  const archive = await download(release.url, mirror);
  if (createHash(release.algorithm).update(archive).digest("hex") !== expected) {
    throw new Error(`${name} does not match its published checksum`);
  }
  await writeFile(join(scratch, name), archive);
  await run("tar", ["-xzf", name], env, scratch);
  return join(scratch, release.folder);
}

async function download(address: string, mirror?: string): Promise<Buffer> {
  const url = new URL(mirror ? mirror + new URL(address).pathname : address);
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS) });
    if (!response.ok) throw new Error(`status ${response.status}`);
    return Buffer.from(await response.arrayBuffer());
  } catch (error) {
    const { message, cause } = error as Error & { cause?: NodeJS.ErrnoException };
    throw new Error(`cannot download ${url}: ${cause?.code ?? cause?.message ?? message}`, { cause: error });
  }
}
