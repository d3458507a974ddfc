import { join } from "node:path";
import { mustRun } from "../languages/toolchain.ts";
import { builtPackage, ROOT } from "../support/index.ts";

/** Each builds a language's driver, and gives its command line. */
const BUILDERS = {
  async typescript() {
    await builtPackage();
    return [process.execPath, join(import.meta.dirname, "drivers/typescript.js")];
  },
  async go() {
    const program = join(ROOT, "node_modules/.cache/contractbus/go-driver");
    await mustRun("go", ["build", "-o", program, "./internal/driver"], { cwd: join(ROOT, "clients/go") });
    return [program];
  },
  async python() {
    const folder = join(ROOT, "clients/python");
    await mustRun(join(folder, "environment"), []);
    return [join(folder, ".venv/bin/python"), join(folder, "tests/driver.py")];
  },
};

export const LANGUAGES = process.env.CLIENTS?.split(",") ?? Object.keys(BUILDERS);

export const COMMANDS: Record<string, string[]> = {};
for (const language of LANGUAGES) {
  if (!Object.hasOwn(BUILDERS, language)) throw new Error(`CLIENTS must list some of ${Object.keys(BUILDERS)}`);
  COMMANDS[language] = await BUILDERS[language]();
}
