import { join } from "node:path";
import { expect, it } from "vitest";
import { ROOT, runProgram } from "../support/index.ts";

it("an observer may return any value but an ill-typed requeueAfterMs", async () => {
  const compiled = await runProgram(join(ROOT, "node_modules/.bin/tsc"), [
    "--project",
    join(import.meta.dirname, "types"),
  ]);
  expect(compiled).toMatchObject({ code: 0, stdout: "" });
});
