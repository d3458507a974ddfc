import { readFile } from "node:fs/promises";
import { expect, test } from "vitest";
import { GENERATED_FILES } from "../scripts/generated-files.ts";

test.each(Object.keys(GENERATED_FILES))("%s is what `npm run generate` writes", async (path) => {
  expect(await readFile(new URL(`../${path}`, import.meta.url), "utf8")).toBe(await GENERATED_FILES[path]());
});
