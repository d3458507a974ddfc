import { expect, it } from "vitest";
import { HeldRequests } from "../../internal/nats/services/held-requests.ts";

/** Hears requests as the watch does, and notes which of them get a turn. */
function leader() {
  const answered = [];
  const takeTurn = ({ lane }) => answered.push(lane);
  const held = new HeldRequests(takeTurn, async () => {}, new AbortController().signal);
  const hear = (reply: string, lane: string, waitMs: number) => {
    held.reassign(reply);
    held.add({ reply, lane, question: { waitMs } }, undefined);
  };
  return { held, hear, answered };
}

it("a request gets no answer once NATS has given its reply subject to a request from another account", async () => {
  const { held, hear, answered } = leader();
  hear("_R_.server.twice", "earlier", 0);
  hear("_R_.server.twice", "later", 0);
  hear("_R_.server.elsewhere", "before one for another source", 0);
  held.reassign("_R_.server.elsewhere");
  hear("_INBOX.reused", "first", 0);
  hear("_INBOX.reused", "second", 0);
  await expect.poll(() => held.size).toBe(0);
  expect([answered, held.sizeOf("earlier")]).toEqual([["later", "first", "second"], 0]);
});

it("a leader that stops does not answer such a request either", () => {
  const { held, hear } = leader();
  hear("_R_.server.twice", "earlier", 30_000);
  hear("_R_.server.twice", "later", 30_000);
  expect(held.takeAll()).toMatchObject([{ lane: "later" }]);
});
