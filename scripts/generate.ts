import { mkdir, writeFile } from "node:fs/promises";
import { GENERATED_FILES } from "./generated-files.ts";

for (const [path, generate] of Object.entries(GENERATED_FILES)) {
  const file = new URL(`../${path}`, import.meta.url);
  await mkdir(new URL(".", file), { recursive: true });
  await writeFile(file, await generate());
  console.log(`wrote ${path}`);
}
