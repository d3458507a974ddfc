import { expect, it } from "vitest";
import { streamOf, subjects } from "../bus/harness.ts";
import { placeOn } from "../jetstream/harness.ts";
import { privateNats } from "../support/index.ts";

it("a stream that stores the bus's writes under other subjects is refused", async () => {
  const nats = await privateNats();
  const { newBus, doctor } = await placeOn(nats);
  await (await streamOf(nats)).manager.streams.add({
    name: subjects.stream,
    subjects: [subjects.allState, subjects.epoch],
    max_msgs_per_subject: 1,
    subject_transform: { src: subjects.allState, dest: "old.>" },
  });
  expect(await doctor()).toEqual([expect.stringMatching(/^failed stream: .*no subject_transform/)]);
  await expect(newBus().start()).rejects.toThrow("no subject_transform");
});
