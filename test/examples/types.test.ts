import { join } from "node:path";
import { expect, it } from "vitest";
import { ROOT, runProgram } from "../support/index.ts";

it("the examples compile under strict", async () => {
  const compiled = await runProgram(join(ROOT, "node_modules/.bin/tsc"), ["--project", "examples"], { cwd: ROOT });
  expect(compiled).toMatchObject({ code: 0, stdout: "" });
});
