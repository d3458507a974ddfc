import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { behavesAsASubscriber } from "../protocol/subscriber-behaviour.ts";
import { ROOT, startProgram, tempDirectory } from "../support/index.ts";
import { mustRun } from "./toolchain.ts";

const cwd = join(ROOT, "examples/go");
const program = join(await tempDirectory(), "subscriber");
await mustRun("go", ["build", "-o", program, "."], { cwd });

describe("the Go subscriber", () => {
  it("is formatted, and passes vet", async () => {
    expect(await mustRun("gofmt", ["-l", "."], { cwd })).toBe("");
    await mustRun("go", ["vet", "."], { cwd });
  });

  it("encodes the shared token vectors", async () => {
    expect(await mustRun("go", ["test", "-count=1", "-v", "."], { cwd })).toContain("--- PASS: TestEncodeToken");
  });

  behavesAsASubscriber((args, options) => startProgram(program, args, options));
});
