import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { behavesAsASubscriber } from "../protocol/subscriber-behaviour.ts";
import { followsTheWatch } from "../protocol/watch-behaviour.ts";
import { ROOT, startProgram, tempDirectory } from "../support/index.ts";
import { mustRun } from "./toolchain.ts";

const cwd = join(ROOT, "examples/go");
const programs = await tempDirectory();
await mustRun("go", ["build", "-o", programs, "./..."], { cwd });

it("the Go examples are formatted, and pass vet", async () => {
  expect(await mustRun("gofmt", ["-l", "."], { cwd })).toBe("");
  await mustRun("go", ["vet", "./..."], { cwd });
});

describe("the Go subscriber of the watch", () => {
  followsTheWatch((args, options) => startProgram(join(programs, "watch"), args, options));
});

describe("the Go subscriber of the stream", () => {
  it("encodes the shared token vectors", async () => {
    expect(await mustRun("go", ["test", "-count=1", "-v", "."], { cwd })).toContain("--- PASS: TestEncodeToken");
  });

  behavesAsASubscriber((args, options) => startProgram(join(programs, "go"), args, options));
});
