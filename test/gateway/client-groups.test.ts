// The tests of groups that the client passes over NATS.
import { describe } from "vitest";
import { setUp } from "../bus/harness.ts";
import { holdsEachRecordOnce } from "../groups/exclusive-behaviour.ts";
import { behavesAsFilteredGroups } from "../groups/filters-behaviour.ts";
import { behavesAsAGroup } from "../groups/groups-behaviour.ts";

describe("a group", () => behavesAsAGroup("gateway"));

describe("with filters,", () => behavesAsFilteredGroups(() => setUp("gateway")));

describe.concurrent("a record that one member holds", () => holdsEachRecordOnce("gateway"));
