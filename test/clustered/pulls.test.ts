import { expect, test } from "vitest";
import { pullAvailable } from "../../internal/nats/stream/pull.ts";
import { linkTo } from "../jetstream/harness.ts";
import { eventually, privateNatsCluster } from "../support/index.ts";

test("a pull from a replicated consumer gets its messages through any node, though its status arrives first", async () => {
  const links = await Promise.all((await privateNatsCluster()).urls.map((servers) => linkTo({ servers })));
  const manager = await links[0].manager;
  const { stream } = links[0].subjects;
  await eventually(() => manager.streams.add({ name: stream, subjects: ["pulled"], num_replicas: 3 }));
  for (const bytes of [1, 600_000, 600_000]) await manager.jetstream().publish("pulled", "x".repeat(bytes));

  for (const [index, link] of links.entries()) {
    const consumer = await manager.consumers.add(stream, { durable_name: `c${index}`, ack_policy: "explicit" });
    const pull = async (wanted: number) => {
      const sequences = [];
      const receive = ({ sequence }) => sequences.push(sequence);
      await eventually(async () => {
        await pullAvailable(
          link,
          consumer,
          { wanted, waitMs: 0, isIdle: false },
          receive,
          new AbortController().signal,
        );
        return sequences.length > 0;
      });
      return sequences;
    };
    // The first pull ends at its count, and the second at its bytes.
    expect([await pull(1), await pull(5)]).toEqual([[1], [2]]);
  }
});
