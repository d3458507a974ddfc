import { expect, it } from "vitest";
import { endpointWith } from "../requests/harness.ts";

it("a request gets no answer once NATS has given its reply subject to a request from another account", async () => {
  const { hear, endpoint, sent } = endpointWith({
    laneOf: ({ subject }) => (subject === "another source's" ? undefined : subject),
    handle: ({ lane, end }) => end({ data: Buffer.from(lane) }),
  });
  hear("earlier", { reply: "_R_.server.twice" });
  hear("later", { reply: "_R_.server.twice" });
  hear("before one for another source", { reply: "_R_.server.elsewhere" });
  hear("another source's", { reply: "_R_.server.elsewhere" });
  hear("first", { reply: "_INBOX.reused" });
  hear("second", { reply: "_INBOX.reused" });
  await endpoint.idle();
  expect(sent).toEqual(["later", "first", "second"]);
});

it("a request that is being held gets no answer then either", async () => {
  const { hear, handled, sent } = endpointWith();
  hear("earlier", { reply: "_R_.server.twice" });
  await expect.poll(() => handled.length).toBe(1);
  hear("later", { reply: "_R_.server.twice" });
  await expect.poll(() => handled.length).toBe(2);
  for (const { lane, end } of handled) end({ data: Buffer.from(lane) });
  expect(sent).toEqual(["later"]);
});

it("that holds across a process's endpoints, though those of several sources hear each request", async () => {
  const { hear: hearWork, beside, handled, sent } = endpointWith();
  const [watch, ofAnotherSource] = [beside({}), beside({ laneOf: () => undefined })];
  hearWork("earlier", { reply: "_R_.server.twice" });
  watch.hear("later", { reply: "_R_.server.twice" });
  ofAnotherSource.hear("later", { reply: "_R_.server.twice" });
  await expect.poll(() => handled.length).toBe(2);
  for (const { lane, end } of handled) end({ data: Buffer.from(lane) });
  expect(sent).toEqual(["later"]);
});
