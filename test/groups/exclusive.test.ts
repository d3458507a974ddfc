import { describe } from "vitest";
import { holdsEachRecordOnce } from "./exclusive-behaviour.ts";

describe.concurrent("a record that one member holds", () => holdsEachRecordOnce("remote"));
