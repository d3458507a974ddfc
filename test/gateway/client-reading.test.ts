// The tests of reading and writing that the client passes over NATS.
import { describe } from "vitest";
import { behavesAsFilters, onTheCluster } from "../bus/filters-behaviour.ts";
import { setUp } from "../bus/harness.ts";
import { behavesAsAWorkspace } from "../bus/workspace-behaviour.ts";
import { outlastsItsLeaders } from "../watch/takeover-behaviour.ts";
import { writesToACluster } from "../writes/behaviour.ts";

describe("a workspace", () => behavesAsAWorkspace("gateway"));

describe("filters", () =>
  behavesAsFilters(async () => {
    const place = await setUp("gateway");
    return onTheCluster(place, place.client);
  }));

describe.concurrent("a subscriber", () => outlastsItsLeaders("gateway"));

describe("writes", () => writesToACluster("gateway"));
