import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";

/**
 * Joins the built command and the libraries that it always loads into a few files, and gives the path of the first.
 * Node then starts it in a third of the time, and the tests start it hundreds of times. The package and fault
 * suites run it as it is shipped. `outdir` must be under the project's node_modules, where the other libraries are found.
 */
export async function bundleCli(dist: string, outdir: string): Promise<string> {
  await build({
    entryPoints: [join(dist, "src/cli/main.js")],
    outdir,
    outExtension: { ".js": ".mjs" },
    bundle: true,
    splitting: true,
    format: "esm",
    platform: "node",
    external: [
      "@kubernetes/client-node",
      "@opentelemetry/*",
      "@fastify/*",
      "fastify",
      "pino",
      "cspell-io",
      "jsonc-parser",
    ],
    banner: { js: 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);' },
    plugins: [
      {
        name: "each module keeps its own URL",
        setup: ({ onLoad }) =>
          onLoad({ filter: /\.m?js$/ }, async ({ path }) => {
            const url = JSON.stringify(pathToFileURL(path));
            return { contents: (await readFile(path, "utf8")).replaceAll("import.meta.url", url) };
          }),
      },
    ],
  });
  return join(outdir, "main.mjs");
}
