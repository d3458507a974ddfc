import { expect, onTestFinished, test, vi } from "vitest";
import { openConnection } from "../../internal/nats/connection/open.ts";
import { ensureStream } from "../../internal/nats/stream/stream.ts";
import { Tail } from "../../internal/nats/stream/tail.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { closedAfter, privateNats } from "../support/index.ts";

const times = (count, size) => Array(count).fill(size);
/** The first pulls are smaller, since the speed of the link is not known yet. */
const RAMP = 2;

test.each([
  ["more messages than one request holds", times(5_000, 10), RAMP + 3],
  ["more bytes than one request holds", times(20, 900_000), 5],
  ["large messages among small ones", [...times(3_000, 100), 1_000_000, ...times(3_000, 100), 1_000_000], RAMP + 3],
])("a reader gets %s, in order and in few requests", async (_, sizes, requests) => {
  const link = closedAfter(await openConnection({ servers: (await privateNats()).url }, new Telemetry().log));
  await ensureStream(link, { replicas: 1, storage: "memory" });
  await Promise.all(
    sizes.map((size, index) =>
      link.jetstream.publish(`contractbus.state.${index}`, "x".repeat(size), { timeout: 60_000 }),
    ),
  );
  // A reader sizes its pulls by the time that they take, so the link is made to look instant.
  const clock = vi.spyOn(performance, "now").mockReturnValue(performance.now());
  onTestFinished(() => clock.mockRestore());
  const pulls = link.connection.subscribe("$JS.API.CONSUMER.MSG.NEXT.>");
  const received = [];
  const receive = ({ message }) => received.push(message.data.length);
  await Tail.readAll(link, { filter: link.subjects.allState, receive }, new AbortController().signal);
  expect(received).toEqual(sizes);
  expect(pulls.getReceived()).toBeLessThanOrEqual(requests);
});

test("a reader fails with what ended it, and not with the loss of its consumer that follows", async () => {
  const link = closedAfter(await openConnection({ servers: (await privateNats()).url }, new Telemetry().log));
  await ensureStream(link, { replicas: 1, storage: "memory" });
  const cause = new Error("the record is wrong");
  const receive = () => {
    throw cause;
  };
  const tail = await Tail.open(link, { filter: link.subjects.allState, receive }, new AbortController().signal);
  const { consumers } = await link.manager;
  const info = consumers.info.bind(consumers);
  consumers.info = async (stream, name) => {
    await link.jetstream.publish("contractbus.state.one", "x");
    await expect.poll(() => consumers.list(stream).next()).toEqual([]);
    return info(stream, name);
  };
  await expect(tail.catchUp()).rejects.toBe(cause);
});
