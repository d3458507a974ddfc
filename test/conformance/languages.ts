import { join } from "node:path";
import { builtWithGo, PYTHON_CLIENT, pythonWithClient } from "../languages/toolchain.ts";
import { builtPackage } from "../support/index.ts";

/** Each builds a language's driver, and gives its command line. */
const BUILDERS = {
  async typescript() {
    await builtPackage();
    return [process.execPath, join(import.meta.dirname, "drivers/typescript.js")];
  },
  go: async () => [await builtWithGo("clients/go/internal/driver")],
  python: async () => [await pythonWithClient(), join(PYTHON_CLIENT, "tests/driver.py")],
};

export const LANGUAGES = process.env.CLIENTS?.split(",") ?? Object.keys(BUILDERS);

export const COMMANDS: Record<string, string[]> = {};
for (const language of LANGUAGES) {
  if (!Object.hasOwn(BUILDERS, language)) throw new Error(`CLIENTS must list some of ${Object.keys(BUILDERS)}`);
  COMMANDS[language] = await BUILDERS[language]();
}
