import { join } from "node:path";
import { describe } from "vitest";
import { followsTheWatch } from "../protocol/watch-behaviour.ts";
import { ROOT, startProgram, tempDirectory } from "../support/index.ts";
import { mustRun } from "./toolchain.ts";

const program = join(await tempDirectory(), "watch");
await mustRun("go", ["build", "-o", program, "./watch"], { cwd: join(ROOT, "examples/go") });

describe("the Go subscriber of the watch", () => {
  followsTheWatch((args, options) => startProgram(program, args, options));
});
