import { execFile } from "node:child_process";
import { mkdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { isExecutable, onPath } from "../../internal/local-servers/commands.ts";
import { pathOf } from "./child.ts";

export const OURS = "contractbus";
export const NODE_PEER = "Node peer";
export const GO_PEER = "Go peer";
export const INFORMERS = "client-node's informers";
export const API_SERVER = "API server";
export const BARE_SERVER = "bare Node server";
export const LIMIT = "limit";
export const LANGUAGES = ["TypeScript", "Go", "Python"] as const;
/** The columns of the tables that compare contractbus with itself. */
export const SCALES = { tenth: "100,000 records", whole: "1,000,000 records" } as const;
export const WRITING = { none: "No source writes", one: "1 writes", three: "3 write", all: "All 4 write" } as const;
const RELEASE_VERSION = "0.1.0";
export const RELEASE = `release ${RELEASE_VERSION}`;

/** A program that follows a cluster and writes the stream. */
export interface Bridge {
  readonly name: string;
  /** Whether it takes calls from the benchmark. */
  readonly ipc?: boolean;
  command(kubeconfig: string, natsUrl: string): string[];
}

/** A version of contractbus: its `serve`, and the package that holds its client. */
export interface Build extends Bridge {
  readonly directory: string;
  /** The words that run its `contractbus`. */
  readonly program: readonly string[];
}

/** `contractbus serve` as shipped. `nodeFlags` are for taking profiles. */
export function contractbus(nodeFlags: readonly string[]): Build {
  return buildIn(pathOf("../.."), OURS, nodeFlags);
}

/** The release that the upgrade tests keep, on today's dependencies. */
export async function unpackRelease(parent: string): Promise<Build> {
  const directory = join(parent, "release");
  await mkdir(directory);
  await promisify(execFile)("tar", ["-xzf", pathOf(`../upgrade/fixtures/${RELEASE_VERSION}.tar.gz`), "-C", directory]);
  await symlink(pathOf("../../node_modules"), join(directory, "node_modules"));
  return buildIn(directory, RELEASE, []);
}

function buildIn(directory: string, name: string, nodeFlags: readonly string[]): Build {
  const program = [process.execPath, ...nodeFlags, join(directory, "dist/src/cli/main.js")];
  return {
    name,
    directory,
    program,
    command: (kubeconfig, natsUrl) => [
      ...program,
      "serve",
      "--kubeconfig",
      kubeconfig,
      "--nats",
      natsUrl,
      "--http",
      "127.0.0.1:0",
    ],
  };
}

/** A flag of Node's. The process then answers a call with its memory. */
export const MEMORY_PROBE = `--import=${pathOf("probes/memory.js")}`;

export function withMemoryProbe({ name, command }: Bridge): Bridge {
  return { name, ipc: true, command: (...args) => command(...args).toSpliced(1, 0, MEMORY_PROBE) };
}

export const nodePeer: Bridge = {
  name: NODE_PEER,
  command: (...args) => [process.execPath, pathOf("peers/node.js"), ...args],
};

/** Undefined where there is no Go. */
export async function buildGoPeer(): Promise<(Bridge & { version: string }) | undefined> {
  const program = await buildWithGo(".", "go-peer");
  if (!program) return undefined;
  const version = (await go("env", "GOVERSION")).stdout.trim().replace("go", "");
  return { name: GO_PEER, version, command: (...args) => [program, ...args] };
}

/** Builds a package of a module, by default of peers/go, and gives the program's path. Undefined where there is no Go. */
export async function buildWithGo(source: string, name: string, module = "."): Promise<string | undefined> {
  if (!onPath("go", process.env).some(isExecutable)) return undefined;
  const program = pathOf(`../../node_modules/.cache/contractbus/${name}`);
  await go("build", "-C", module, "-o", program, source);
  return program;
}

function go(...args: string[]) {
  return promisify(execFile)("go", args, { cwd: pathOf("peers/go") });
}
