import { describe } from "vitest";
import { followsTheWatch } from "../protocol/watch-behaviour.ts";
import { startProgram } from "../support/index.ts";
import { builtWithGo } from "./toolchain.ts";

const program = await builtWithGo("examples/go/watch");

describe("the Go subscriber of the watch", () => {
  followsTheWatch((args, options) => startProgram(program, args, options));
});
