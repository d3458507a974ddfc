import type { Admission } from "./auth/admission.ts";
import type { Leaders } from "./leaders.ts";
import type { Mirrors } from "./mirror/mirrors.ts";

/** What the routes of one gateway share. */
export interface Parts {
  readonly admission: Admission;
  readonly mirrors: Mirrors;
  readonly leaders: Leaders;
}
