import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";
import { expect, test } from "vitest";
import { MAY_IMPORT } from "../scripts/import-rules.ts";
import { runProgram, tempDirectory } from "./support/index.ts";

/** `src` is the package's main entry. */
const TARGETS = [...Object.keys(MAY_IMPORT), "src/cli", "src", "@nats-io", "@kubernetes"];

const FORMS = [
  (path) => `import "${path}";`,
  (path) => `export type * from "${path}";`,
  (path) => `import("${path}");`,
];

const fileOf = (part, name = "index.ts") => (part.endsWith(".ts") ? part : `${part.replace("*", "any")}/${name}`);

/** The places, as `file:line`, at which the project's linter finds a break of the rule in these files. */
async function lint(rule, files) {
  const root = await tempDirectory();
  for (const [file, text] of Object.entries({ ...files, ".ci/import-rules.json": "" })) {
    await mkdir(join(root, dirname(file)), { recursive: true });
    await writeFile(join(root, file), text);
  }
  for (const file of ["biome.json", ".ci/import-rules.json", ".ci/retried-assertions.grit"])
    await copyFile(file, join(root, file));
  const flags = ["--vcs-enabled=false", "--reporter=github", "--max-diagnostics=none"];
  const { stdout } = await runProgram(resolve("node_modules/.bin/biome"), ["lint", ...flags], { cwd: root });
  const findings = stdout.matchAll(new RegExp(`^::error title=lint/${rule},file=([^,]+),line=(\\d+)`, "gm"));
  return Array.from(findings, ([, file, line]) => `${relative(root, resolve(root, file))}:${line}`);
}

test("the linter refuses exactly the imports that a part may not make, however they are written", async () => {
  const files = {};
  const imports = new Map();
  const forbidden = [];
  for (const [part, allowed] of Object.entries(MAY_IMPORT)) {
    for (const file of new Set([fileOf(part), fileOf(part, "nested/probe.ts")])) {
      const lines = [];
      for (const target of TARGETS.filter((other) => other !== part && !part.startsWith(`${other}/`))) {
        const local = relative(dirname(file), fileOf(target));
        const path = target.startsWith("@") ? `${target}/package` : local.replace(/^(?!\.)/, "./");
        for (const form of FORMS) {
          const described = `${file}: ${form(path)}`;
          imports.set(`${file}:${lines.push(form(path))}`, described);
          if (!allowed.includes(target)) forbidden.push(described);
        }
      }
      files[file] = lines.join("\n");
    }
  }
  const refused = (await lint("style/noRestrictedImports", files)).map((place) => imports.get(place));
  expect(refused.sort()).toEqual(forbidden.sort());
});

test("no chain of allowed imports leads from the client to the publishing side, or to Kubernetes", () => {
  const reached = new Set(["src/client"]);
  for (const part of reached) for (const next of MAY_IMPORT[part] ?? []) reached.add(next);
  expect(reached).toContain("internal/nats/subscribe");
  const publishing = ["election", "integrity", "publish", "services", "admin"].map((name) => `internal/nats/${name}`);
  for (const part of [...publishing, "internal/kube", "@kubernetes", "src/server"]) expect(reached).not.toContain(part);
});

test("the linter refuses a circle of imports, even of types", async () => {
  const files = {
    "internal/kube/a.ts": 'import type { B } from "./b.ts";\nexport type A = B[];',
    "internal/kube/b.ts": 'import type { A } from "./a.ts";\nexport type B = { a: A };',
  };
  expect((await lint("suspicious/noImportCycles", files)).sort()).toEqual(
    Object.keys(files).map((file) => `${file}:1`),
  );
});
