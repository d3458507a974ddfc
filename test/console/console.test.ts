// The console in a real chromium, against real servers. It is one file so that one browser serves all the tests.
import { describe } from "vitest";
import { accessBehaviour } from "./access-behaviour.ts";
import { outagesBehaviour } from "./outages-behaviour.ts";
import { recordBehaviour } from "./record-behaviour.ts";
import { reportsBehaviour } from "./reports-behaviour.ts";
import { workspaceBehaviour } from "./workspace-behaviour.ts";
import { openWorld } from "./world.ts";

const world = await openWorld();

describe.concurrent("the console", () => {
  // Those that wait longest come first.
  outagesBehaviour(world);
  accessBehaviour(world);
  reportsBehaviour(world);
  workspaceBehaviour(world);
  recordBehaviour(world);
});
