import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdir, readdir, readFile, symlink, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { basename, dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { onPath } from "../../internal/local-servers/commands.ts";
import { findProgram } from "../../internal/local-servers/programs.ts";
import { type ProgramName, RECIPES } from "../../internal/local-servers/recipes.ts";
import { closedAfter, freePort, runProgram, tempDirectory } from "../support/index.ts";

const PLATFORM = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;

async function script(path: string, body: string): Promise<string> {
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return path;
}

/** A machine with tar and little else, whose releases come from a loopback server. */
async function bareMachine() {
  const home = await tempDirectory();
  const bin = join(home, "bin");
  await mkdir(bin);
  for (const tool of ["tar", "gzip", "mkdir", "cp"]) await symlink(onPath(tool, process.env)[0], join(bin, tool));

  const files = new Map<string, string | Buffer>();
  const requests: string[] = [];
  const site = createServer(({ url = "" }, response) => {
    requests.push(url);
    response.writeHead(files.has(url) ? 200 : 404, { connection: "close" }).end(files.get(url));
  });
  const port = await freePort();
  await once(closedAfter(site).listen(port, "127.0.0.1"), "listening");

  async function publish(name: ProgramName, checksums: (hash: string, file: string) => string) {
    const { url, folder, checksumsUrl, algorithm } = RECIPES[name].release(PLATFORM);
    await script(join(home, "release", folder, name), "echo released v9.0.0");
    await runProgram("tar", ["-czf", "../release.tgz", folder], { cwd: join(home, "release") });
    const archive = await readFile(join(home, "release.tgz"));
    files.set(new URL(url).pathname, archive);
    const hash = createHash(algorithm).update(archive).digest("hex");
    files.set(new URL(checksumsUrl).pathname, checksums(hash, basename(url)));
  }

  const steps: string[] = [];
  const find = (name: ProgramName, variables = {}) =>
    findProgram(name, {
      env: { HOME: home, PATH: bin, ...variables },
      mirror: `http://127.0.0.1:${port}`,
      onProgress: (step) => steps.push(step),
    });
  return { home, bin, cache: join(home, ".cache/contractbus"), requests, steps, publish, find };
}

const says = async (program: string) => (await runProgram(program, [])).stdout.trim();

describe("a program that is on the machine", () => {
  test("is taken from its variable, then the PATH, then the cache", async () => {
    const { home, bin, cache, find, steps } = await bareMachine();
    for (const folder of [cache, bin]) {
      const path = await script(join(folder, "etcd"), "echo 3.10.0");
      expect(await find("etcd")).toBe(path);
    }
    const etcd = await script(join(home, "assets/etcd"), "");
    expect(await find("etcd", { KUBEBUILDER_ASSETS: dirname(etcd) })).toBe(etcd);
    const nats = await script(join(home, "my nats"), "");
    expect(await find("nats-server", { NATS_SERVER_BIN: nats })).toBe(nats);
    expect(steps).toEqual([]);
  });

  test.each([
    ["is too old", "echo nats-server: v2.9.2"],
    ["does not run", "exit 1"],
  ])("is passed over if it %s", async (_, body) => {
    const { bin, cache, find } = await bareMachine();
    await script(join(bin, "nats-server"), body);
    const good = await script(join(cache, "nats-server"), "echo nats-server: v2.9.10");
    expect(await find("nats-server")).toBe(good);
  });

  test("must be where its variable says, though helm need not be among the assets", async () => {
    const { home, bin, find } = await bareMachine();
    await script(join(bin, "etcd"), "");
    await expect(find("etcd", { KUBEBUILDER_ASSETS: home })).rejects.toThrow(
      `KUBEBUILDER_ASSETS is set, but ${home}/etcd is not a program`,
    );
    await expect(find("nats-server", { NATS_SERVER_BIN: home })).rejects.toThrow("NATS_SERVER_BIN is set, but");
    const helm = await script(join(bin, "helm"), "");
    expect(await find("helm", { KUBEBUILDER_ASSETS: home })).toBe(helm);
  });
});

describe("a program that is missing", () => {
  test("comes from conda-forge before any release", async () => {
    const { home, bin, find, requests } = await bareMachine();
    const packaged = await script(join(home, "packaged"), "echo from conda");
    await script(join(bin, "micromamba"), `mkdir -p "$4/bin" && cp "${packaged}" "$4/bin/kube-apiserver"`);
    expect(await says(await find("kube-apiserver"))).toBe("from conda");
    expect(requests).toEqual([]);
  });

  test("comes from apt, with package lists of its own if the machine has none", async () => {
    const { home, bin, find } = await bareMachine();
    const packaged = await script(join(home, "packaged"), "echo from apt");
    await script(
      join(bin, "apt-get"),
      `case "$*" in *apt.conf*update) : > lists/Packages ;; *) test -f lists/Packages && : > nats.deb ;; esac`,
    );
    await script(join(bin, "dpkg-deb"), `mkdir -p "$3/usr/sbin" && cp "${packaged}" "$3/usr/sbin/nats-server"`);
    expect(await says(await find("nats-server"))).toBe("from apt");
  });

  test.each<[ProgramName, (hash: string, file: string) => string]>([
    ["kube-apiserver", (hash, file) => `${hash}  /${file}\n`],
    ["nats-server", (hash, file) => `${"0".repeat(64)}  ${file}.sbom\n${hash}  ${file}\n`],
    ["helm", (hash, file) => `${hash} *${file}\r\n`],
  ])("comes last from its maker's release, once: %s", async (name, checksums) => {
    const { cache, find, publish, requests, steps } = await bareMachine();
    await publish(name, checksums);
    expect(await says(await find(name))).toBe("released v9.0.0");
    expect(steps.at(-1)).toContain(`Getting ${name} from its maker's release`);
    await find(name);
    expect(requests).toHaveLength(2);
    expect(await readdir(cache)).toEqual([name]);
  });

  test.each<[string, (hash: string, file: string) => string]>([
    ["does not match its published checksum", (_, file) => `${"0".repeat(128)}  ${file}\n`],
    ["has no checksum for", (hash) => `${hash}  another.tar.gz\n`],
  ])("is refused, and nothing is kept: %s", async (problem, checksums) => {
    const { cache, find, publish } = await bareMachine();
    await publish("etcd", checksums);
    await expect(find("etcd")).rejects.toThrow(problem);
    expect(await readdir(cache)).toEqual([]);
  });

  test("gets one message that says what was tried and what to install, with no password", async () => {
    const { bin, find } = await bareMachine();
    await script(join(bin, "micromamba"), "echo no route to https://me:hunter2@mirror.example/x >&2; exit 1");
    const message = await find("etcd").catch((error) => error.message);
    expect(message.split("\n")).toEqual([
      "cannot find or fetch etcd",
      "conda-forge: micromamba failed: no route to https://mirror.example/x",
      expect.stringMatching(/^its maker's release: cannot download .*: status 404$/),
      expect.stringMatching(/^Install etcd 3.4.16 or later on the PATH, or set KUBEBUILDER_ASSETS to its folder/),
    ]);
  });
});
