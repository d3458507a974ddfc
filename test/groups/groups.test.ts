import { describe } from "vitest";
import { behavesAsAGroup } from "./groups-behaviour.ts";

describe("a group", () => behavesAsAGroup("remote"));
