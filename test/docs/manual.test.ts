import { existsSync } from "node:fs";
import { mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Command } from "commander";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import manifest from "../../package.json" with { type: "json" };
import { readTokensFile } from "../../src/gateway/auth/tokens-file.ts";
import { readSettings } from "../../src/settings/read.ts";
import { SETTINGS } from "../../src/settings/schema.ts";
import { render } from "../deploy/chart.ts";
import { ALERTS } from "../deploy/monitoring.ts";
import {
  builtPackage,
  findProgram,
  ROOT,
  runProgram,
  sharedCluster,
  tempDirectory,
  tempFile,
} from "../support/index.ts";
import { deadLinks } from "./links.ts";
import { blocksIn, PAGES } from "./pages.ts";

test("each TypeScript example compiles under strict, against the built package", async () => {
  await builtPackage();
  const outer = await tempDirectory();
  const project = join(outer, "examples");
  await mkdir(join(project, "node_modules"), { recursive: true });
  await symlink(ROOT, join(project, "node_modules/contractbus"));
  await symlink(join(ROOT, "node_modules"), join(outer, "node_modules"));
  for (const { place, code } of blocksIn("ts", "typescript")) {
    await writeFile(join(project, `${place.replace(/\W/g, "-")}.mts`), code);
  }
  const compilerOptions = { strict: true, noEmit: true, skipLibCheck: true, module: "nodenext", types: ["node"] };
  await writeFile(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  const { code, stdout } = await runProgram(join(ROOT, "node_modules/.bin/tsc"), [], { cwd: project });
  expect(code, stdout).toBe(0);
});

describe("command lines", () => {
  /** The real command, with nothing to do once it has parsed its arguments. */
  async function commandNamed(name: string): Promise<Command> {
    const file = [`${name}.ts`, `${name}/command.ts`]
      .map((path) => join(ROOT, "src/cli/commands", path))
      .find(existsSync);
    const { define } = file ? await import(file) : { define: undefined };
    if (!define) throw new Error(`there is no command ${name}`);
    const command = new Command(name).exitOverride().configureOutput({ writeErr() {}, writeOut() {} });
    define(command);
    return command.action(() => {});
  }

  /** Up to a pipe, a redirection or a comment. */
  function wordsOf(line: string): string[] {
    const words = line.match(/(?:'[^']*'|"[^"]*"|\S)+/g);
    const end = words.findIndex((word) => /^[|>&#;]/.test(word));
    return words.slice(0, end < 0 ? undefined : end).map((word) => word.replace(/['"]/g, ""));
  }

  const typed = blocksIn("sh", "bash", "console").flatMap(({ place, language, code }) => {
    const lines = code.replaceAll("\\\n", "").split("\n");
    const commands = language === "console" ? lines.flatMap((line) => /^\$ (.*)/.exec(line)?.[1] ?? []) : lines;
    const invocation = /(?:^(?:\w+=\S+ +)*|npx |\s-- )contractbus +(.*)/;
    return commands.flatMap((line) => invocation.exec(line.trim())?.[1] ?? []).map((line) => [place, line]);
  });

  test.each(typed)("%s: contractbus %s", async (_, line) => {
    const [name, ...args] = wordsOf(line);
    const command = (await commandNamed(name)).parse(args, { from: "user" });
    if (name === "serve") readSettings(SETTINGS, { ...command.opts(), config: undefined }, {});
  });

  test.each(PAGES)("in the text of $path name real commands and flags", async ({ prose }) => {
    for (const [mention, name, rest] of prose.matchAll(/`(?:npx )?contractbus ([a-z]+)([^`]*)`/g)) {
      const flags = (await commandNamed(name)).options.map(({ long }) => long);
      expect([...flags, "--help"], mention).toEqual(expect.arrayContaining(rest.match(/--[\w-]+/g) ?? []));
    }
  });
});

test.each(blocksIn("yaml", "yml"))("the YAML at $place loads, as a manifest, values or settings", async ({ code }) => {
  const document = parse(code);
  if (document.apiVersion) {
    const { kubeconfig } = await sharedCluster();
    const where = ["--kubeconfig", kubeconfig, "--cache-dir", await tempDirectory()];
    const args = [...where, "create", "--dry-run=server", "--filename=-"];
    expect(await runProgram(await findProgram("kubectl"), args, { input: code })).toMatchObject({ code: 0 });
  } else if (code.startsWith("# tokens.yaml")) {
    expect(readTokensFile(await tempFile("tokens.yaml", code))).not.toEqual([]);
  } else {
    const settings = code.startsWith("# values.yaml") ? (await render(document)).settings : code;
    expect(readSettings(SETTINGS, { config: await tempFile("settings.yaml", settings) }, {})).not.toEqual({});
  }
});

test("the table of alerts lists just those of the rule file", () => {
  const { prose } = PAGES.find(({ path }) => path === "docs/monitoring.md");
  expect(prose.match(/(?<=^\| `)Contractbus\w+/gm)).toEqual(ALERTS.map(({ alert }) => alert));
});

test.each(PAGES)("each relative link of $path leads to a file of the package, and to its heading", async ({ path }) => {
  const packed = [...manifest.files, "README.md", "LICENSE"];
  expect(await deadLinks(ROOT, path, (file) => packed.includes(file.split("/")[0]))).toEqual([]);
});
