import { kcpBehaviours } from "./behaviours.ts";
import { startStandIn } from "./stand-in.ts";

kcpBehaviours(() => startStandIn());
