// Installs the package as a user would, on the Node that runs this: `npm run test:package`. It needs the npm registry.

import { copyFile, cp, readdir, symlink, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { build } from "esbuild";
import { beforeAll, describe, expect, test } from "vitest";
import { deadLinks } from "../docs/links.ts";
import { aContract, anEvent, freshWorkspace, privateNats, ROOT, runProgram, tempDirectory } from "../support/index.ts";

/** So that nothing is found in the checkout, `npm run` having put its programs on the PATH. */
const OUTSIDE = {
  ...Object.fromEntries(Object.keys(process.env).flatMap((name) => (/^GIT_/.test(name) ? [[name, undefined]] : []))),
  PATH: process.env.PATH.split(":")
    .filter((folder) => !folder.includes("node_modules"))
    .join(":"),
};

async function run(cwd: string, program: string, ...args: string[]): Promise<string> {
  const { code, stdout, stderr } = await runProgram(program, args, { cwd, env: OUTSIDE });
  expect(code, stdout + stderr).toBe(0);
  return stdout;
}

/** A repository that holds the working tree, uncommitted changes and all. Packing there leaves our `dist` alone. */
async function copyOfCheckout(): Promise<string> {
  const copy = await tempDirectory();
  const ignored = /^(\.git|node_modules|dist)$|\/(\.venv|__pycache__|\.\w+_cache)$/;
  await cp(ROOT, copy, { recursive: true, filter: (path) => !ignored.test(relative(ROOT, path)) });
  await run(copy, "git", "init", "--quiet");
  await run(copy, "git", "add", "--all");
  const settings = ["user.name=test", "user.email=test@example.com", "commit.gpgsign=false"];
  await run(copy, "git", ...settings.flatMap((setting) => ["-c", setting]), "commit", "--quiet", "--message=copy");
  return copy;
}

const ORIGINS = {
  async "npm pack"(checkout: string) {
    await symlink(join(ROOT, "node_modules"), join(checkout, "node_modules"));
    const tarball = (await run(checkout, "npm", "pack", "--silent")).trim().split("\n").at(-1);
    return join(checkout, tarball);
  },
  "a git URL": async (checkout: string) => `git+file://${checkout}`,
};

describe.each(Object.keys(ORIGINS))(`installed from %s, on Node ${process.versions.node}`, (origin) => {
  let project: string;

  beforeAll(async () => {
    project = await tempDirectory();
    await writeFile(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }));
    const spec = await ORIGINS[origin](await copyOfCheckout());
    await run(project, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", spec);
  }, 600_000);

  test("it holds the build, the chart, the manual, the examples and the clients, and none of our sources or tests", async () => {
    const installed = join(project, "node_modules/contractbus");
    const folders = (await readdir(installed, { withFileTypes: true })).filter((entry) => entry.isDirectory());
    expect(folders.map(({ name }) => name).sort()).toEqual(["clients", "deploy", "dist", "docs", "examples"]);
    expect(await readdir(join(installed, "deploy/chart/templates"))).toContain("_rules.tpl");
    expect(await readdir(join(installed, "dist/console"))).toEqual(["assets", "index.html", "licenses.txt"]);
  });

  test("no link of its manual is dead", async () => {
    const installed = join(project, "node_modules/contractbus");
    const pages = (await readdir(installed, { recursive: true })).filter((path) =>
      /^(?!node_modules).*\.md$/.test(path),
    );
    expect(pages).toEqual(expect.arrayContaining(["README.md", "docs/workers.md", "examples/README.md"]));
    for (const page of pages) expect(await deadLinks(installed, page), page).toEqual([]);
  });

  test("the demo runs", async () => {
    const story = await run(project, join(project, "node_modules/.bin/contractbus"), "demo", "--once");
    expect(story).toMatch(/ssh-offer +render-08 +gone/);
  });

  test("contractbus/browser bundles for a browser, with nothing left out", async () => {
    const stdin = { contents: 'export * from "contractbus/browser";', resolveDir: project };
    const { warnings } = await build({ stdin, bundle: true, platform: "browser", format: "esm", write: false });
    expect(warnings).toEqual([]);
  });

  test("a strict program that uses each export compiles, with our declarations checked too, and runs", async () => {
    await copyFile(join(import.meta.dirname, "consumer.ts"), join(project, "consumer.ts"));
    const compilerOptions = {
      strict: true,
      exactOptionalPropertyTypes: true,
      declaration: true,
      skipLibCheck: false,
      module: "nodenext",
      target: "es2022",
    };
    await writeFile(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions }));
    await run(project, join(ROOT, "node_modules/.bin/tsc"));

    const [{ kubeconfig, workspace, admin }, nats] = await Promise.all([freshWorkspace(), privateNats()]);
    await Promise.all([admin.create(aContract("render-07")), admin.create(anEvent("key", "render-07"))]);
    const call = `(await import("./consumer.js")).run(...${JSON.stringify([kubeconfig, nats.url, workspace])})`;
    const script = `console.log(JSON.stringify(await ${call}))`;
    expect(JSON.parse(await run(project, process.execPath, "--input-type=module", "--eval", script))).toEqual({
      embedded: ["render-07"],
      remote: ["render-07"],
      inMemory: ["played"],
      browser: true,
      errorsAreShared: true,
    });
  });
});
