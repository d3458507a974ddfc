import { join } from "node:path";
import { expect, test } from "vitest";
import { builtPackage, runProgram } from "./support/index.ts";

test.each(["src/index.js", "src/client/index.js", "src/testing/index.js"])(
  "importing %s leaves the program's signals alone",
  async (entry) => {
    const program = `
      await import(${JSON.stringify(join(await builtPackage(), entry))});
      console.log(JSON.stringify(process.eventNames().filter((name) => String(name).startsWith("SIG"))));`;
    const { stdout, stderr } = await runProgram(process.execPath, ["--input-type=module", "--eval", program]);
    expect(stdout + stderr).toBe("[]\n");
  },
);
