import { copyFile, mkdir, writeFile } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { expect, test } from "vitest";
import { runProgram, tempDirectory } from "./support/index.ts";

const BASE = ["api", "internal/runtime"];
const LIBRARY = [...BASE, "internal/topics", "internal/views", "internal/kube", "internal/pollers", "internal/nats"];
const SERVER = [...LIBRARY, "src/client", "src/testing", "src/server", "@nats-io", "@kubernetes"];

/** The table in docs/architecture.md, with the client libraries. `src` is the package's main entry. */
const MAY_IMPORT = {
  api: [],
  "internal/runtime": ["api"],
  "internal/topics": BASE,
  "internal/views": BASE,
  "internal/kube": [...BASE, "@kubernetes"],
  "internal/pollers": [...BASE, "internal/topics", "internal/kube", "@kubernetes"],
  "internal/nats": [...BASE, "@nats-io"],
  "internal/local-servers": [],
  "src/client": [...BASE, "internal/views", "internal/nats", "@nats-io"],
  "src/testing": [...BASE, "internal/views", "internal/topics"],
  "src/server": SERVER,
  "src/cli": [...SERVER, "internal/local-servers", "src"],
};
const TARGETS = [...Object.keys(MAY_IMPORT), "src", "@nats-io", "@kubernetes"];

const FORMS = [
  (path) => `import "${path}";`,
  (path) => `export type * from "${path}";`,
  (path) => `import("${path}");`,
];

test("the linter refuses exactly the imports that a folder may not make, however they are written", async () => {
  const root = await tempDirectory();
  await copyFile("biome.json", join(root, "biome.json"));
  const imports = new Map();
  const forbidden = [];
  for (const [folder, allowed] of Object.entries(MAY_IMPORT)) {
    for (const from of [folder, `${folder}/nested`]) {
      const lines = [];
      for (const target of TARGETS.filter((other) => other !== folder)) {
        const path = target.startsWith("@") ? `${target}/package` : relative(from, `${target}/index.ts`);
        for (const form of FORMS) {
          const described = `${from}: ${form(path)}`;
          imports.set(`${from}/probe.ts:${lines.push(form(path))}`, described);
          if (!allowed.includes(target)) forbidden.push(described);
        }
      }
      await mkdir(join(root, from), { recursive: true });
      await writeFile(join(root, from, "probe.ts"), lines.join("\n"));
    }
  }

  const flags = ["--vcs-enabled=false", "--reporter=github", "--max-diagnostics=none"];
  const { stdout } = await runProgram(resolve("node_modules/.bin/biome"), ["lint", ...flags], { cwd: root });
  const findings = stdout.matchAll(/^::error title=lint\/style\/noRestrictedImports,file=([^,]+),line=(\d+)/gm);
  const refused = Array.from(findings, ([, file, line]) =>
    imports.get(`${relative(root, resolve(root, file))}:${line}`),
  );
  expect(refused.sort()).toEqual(forbidden.sort());
});
