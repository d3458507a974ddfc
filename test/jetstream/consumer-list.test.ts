import { AckPolicy } from "@nats-io/jetstream";
import { expect, it } from "vitest";
import { listGroups } from "../../internal/nats/groups/admin.ts";
import { ensureStream } from "../../internal/nats/stream/stream.ts";
import { subjects } from "../bus/harness.ts";
import { privateNats } from "../support/index.ts";
import { linkTo } from "./harness.ts";

it.each([1, 100])(
  "a list has every consumer, though %i before its second page are deleted meanwhile",
  async (deleted) => {
    const link = await linkTo({ servers: (await privateNats()).url });
    await ensureStream(link, { replicas: 1, storage: "memory" });
    const { consumers } = await link.manager;
    const names = Array.from({ length: 400 }, (_, index) => `c${1_000 + index}`);
    for (const name of names) {
      const description = JSON.stringify({ group: name, workspace: "w", topic: "events", replays: 0 });
      await consumers.add(subjects.stream, { durable_name: name, ack_policy: AckPolicy.Explicit, description });
    }

    const { connection } = link;
    const request = connection.request.bind(connection);
    const doomed = names.slice(0, deleted);
    connection.request = async (subject, ...rest) => {
      const reply = await request(subject, ...rest);
      if (subject.includes("CONSUMER.LIST"))
        for (const name of doomed.splice(0)) await consumers.delete(subjects.stream, name);
      return reply;
    };
    expect((await listGroups(link)).map(({ group }) => group)).toEqual(names);
  },
);
