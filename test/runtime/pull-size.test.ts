import { expect, test } from "vitest";
import { PullSize } from "../../internal/nats/stream/pull-size.ts";

/** Each round, every reader pulls once over one link. Gives how long each round takes, and the messages of the last. */
function replay({ readers, messagesPerSecond, roundTripMs }) {
  const sizes = Array.from({ length: readers }, (_, index) => new PullSize(index + 1));
  const rounds = Array.from({ length: 12 }, () => {
    const pulls = sizes.map((size) => size.next(readers));
    const messages = pulls.reduce((sum, pull) => sum + pull, 0);
    const ms = roundTripMs + (1_000 * messages) / messagesPerSecond;
    for (const [index, size] of sizes.entries()) size.took(pulls[index], ms);
    return { messages, ms };
  });
  return { slowestMs: Math.max(...rounds.map(({ ms }) => ms)), last: rounds.at(-1).messages };
}

test.each([
  ["200 readers share 100 Mbit/s", { readers: 200, messagesPerSecond: 2_500, roundTripMs: 1 }],
  ["one reader has 2 Mbit/s", { readers: 1, messagesPerSecond: 50, roundTripMs: 1 }],
])("no reply queues past its timeout when %s, and the link stays busy", (_, link) => {
  const { slowestMs, last } = replay(link);
  expect(slowestMs).toBeLessThan(1_500);
  expect(last).toBeGreaterThan(link.messagesPerSecond / 4);
});

test.each([1, 600])("on a fast link with a round trip of %i ms, pulls grow to their largest", (roundTripMs) => {
  expect(replay({ readers: 1, messagesPerSecond: 100_000, roundTripMs }).last).toBe(2_048);
});
