import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { onTestFinished, TestRunner } from "vitest";
import { temporaryDirectory } from "../../internal/local-servers/leftovers.ts";

const atEndOfFile: (() => unknown)[] = [];

/** Runs `step` when the current test ends or, outside a test, when the file does. The last one given runs first. */
export function cleanUp(step: () => unknown): void {
  const test = TestRunner.getCurrentTest();
  // Among concurrent tests there is no telling which one is calling.
  if (test && !test.concurrent) onTestFinished(async () => void (await step()), 180_000);
  else atEndOfFile.push(step);
}

export function closedAfter<Thing extends { close(): unknown }>(thing: Thing): Thing {
  cleanUp(() => thing.close());
  return thing;
}

export async function cleanUpFile(): Promise<void> {
  for (const step of atEndOfFile.splice(0).reverse()) await step();
}

export async function tempDirectory(): Promise<string> {
  const directory = await temporaryDirectory("test");
  cleanUp(directory.remove);
  return directory.path;
}

/** Returns the file's path. */
export async function tempFile(name: string, content: string | Uint8Array): Promise<string> {
  const path = join(await tempDirectory(), name);
  await writeFile(path, content);
  return path;
}
