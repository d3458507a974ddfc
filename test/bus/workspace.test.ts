import { describe } from "vitest";
import { behavesAsAWorkspace } from "./workspace-behaviour.ts";

describe.each(["embedded", "remote"] as const)("a workspace, %s", behavesAsAWorkspace);
