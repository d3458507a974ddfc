import { readdirSync } from "node:fs";
import { mkdir, symlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import {
  builtPackage,
  closedAfter,
  ROOT,
  runProgram,
  startProgram,
  tempDirectory,
  tempFile,
} from "../support/index.ts";

const FIXTURES = join(ROOT, "test/upgrade/fixtures");

/** The version of each release that has a fixture. */
export const RELEASES = readdirSync(FIXTURES).flatMap((file) => /^(.+)\.tar\.gz$/.exec(file)?.[1] ?? []);

export type Build = ReturnType<typeof buildIn>;

export async function todaysBuild(): Promise<Build> {
  return buildIn(dirname(await builtPackage()));
}

export async function releasedBuild(version: string): Promise<Build> {
  // Vitest leaves the code under a node_modules to Node, so the release runs as it was shipped.
  const directory = join(await tempDirectory(), "node_modules/contractbus");
  await mkdir(directory, { recursive: true });
  const unpacked = await runProgram("tar", ["-xzf", join(FIXTURES, `${version}.tar.gz`), "-C", directory]);
  expect(unpacked).toMatchObject({ code: 0 });
  await symlink(join(ROOT, "node_modules"), join(directory, "node_modules"));
  return buildIn(directory);
}

function buildIn(directory: string) {
  const start = (...args: string[]) =>
    startProgram(process.execPath, [join(directory, "dist/src/cli/main.js"), ...args]);
  /** Runs a command that must succeed, and gives what it prints. */
  async function run(...args: string[]): Promise<string> {
    const finished = await start(...args).finished;
    expect(finished).toMatchObject({ code: 0 });
    return finished.stdout;
  }
  return {
    run,
    /** Resolves once the replica is ready, as a leader or as a standby. */
    async serve(settingsFile: string) {
      const replica = start("serve", "--config", settingsFile);
      await replica.printed(/"msg":"ready"/);
      return replica;
    },
    json: async (...args: string[]) => JSON.parse(await run(...args, "--json")),
    jsonLines: async (...args: string[]) =>
      (await run(...args, "--json")).match(/.+/g)?.map((line) => JSON.parse(line)) ?? [],
    async connect(options: object) {
      const { connect } = await import(join(directory, "dist/src/client/index.js"));
      return closedAfter(await connect(options));
    },
  };
}

/** A settings file that every release accepts. It uses each kind of value, and both spellings of a key. */
export function settingsFile(places, nats, login: object = {}): Promise<string> {
  const sourceLines = places.map(
    ({ kubeconfig, namespace }) => `  - { kubeconfig: ${JSON.stringify(kubeconfig)}, namespaces: [${namespace}] }`,
  );
  const loginLines = Object.entries(login).map(([key, value]) => `${key}: ${value}`);
  return tempFile(
    "contractbus.yaml",
    `# The bus of one team.
nats: ${nats.url}
${loginLines.join("\n")}
sources:
${sourceLines.join("\n")}
workspaces: [${places.map(({ workspace }) => workspace)}]
topics: events,contracts
contractFields:
  - status.contract.vmAddress
allow-writes: yes
leaseTtl: 1m30s
goneTtl: 2 days
streamReplicas: 1
http: "off"
logFormat: json
`,
  );
}
