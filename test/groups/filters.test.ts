import { beforeAll, expect, it } from "vitest";
import { setUp, streamOf, subjects } from "../bus/harness.ts";
import { behavesAsFilteredGroups } from "./filters-behaviour.ts";

let place;
let stream;

beforeAll(async () => {
  place = await setUp("remote");
  stream = await streamOf(place.nats);
});

behavesAsFilteredGroups(() => place);

it.each([
  ["", "invalid", "not JSON"],
  [{}, "invalid", "group"],
  [{ group: "a\nb" }, "invalid", "no control character"],
  [{ group: "g", finshed: [] }, "invalid", "did you mean finished"],
  [{ group: "g", labels: "a in" }, "invalid", "labels"],
  [{ group: "g", workspaces: "**" }, "invalid", "unknown key"],
  [{ group: "g", cursor: "made up" }, "invalid", "cursor"],
  [{ group: "g", cursor: "m.10000.l.0.abc-99999999999999999.0" }, "invalid", "cursor"],
  [{ group: "g", cursor: "m.10000.l.0..0", timeoutMs: 20_000 }, "invalid", "must stay as it was"],
  [{ group: "g", holding: ["x"] }, "invalid", "cursor"],
  [{ group: "g", cursor: "m.10000.l.0..0", holding: ["x"] }, "invalid", "ackId"],
  [
    { group: "g", cursor: "m.10000.l.0..0", finished: [{ ackId: "l.1.g.1.w a", terminal: true }] },
    "invalid",
    "needs an error",
  ],
  [{ group: "g", concurrency: 1_001 }, "invalid", "concurrency"],
  [{ group: "g", timeoutMs: 999 }, "invalid", "timeoutMs"],
  [{ group: "g", cursor: "x".repeat(600_000) }, "too-large", "the limit is"],
])("a request for work that is wrong is refused (%#)", async (body, code, cause) => {
  const reply = await stream.connection.request(subjects.work(place.workspace, "events"), body && JSON.stringify(body));
  expect(reply.json()).toEqual({ error: { code, message: expect.stringContaining(cause) } });
});
