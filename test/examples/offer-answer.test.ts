import { expect, it } from "vitest";
import { setUp } from "../bus/harness.ts";
import { aContract, anEvent } from "../support/index.ts";
import { startExample, submitEndpoint } from "./harness.ts";

it("prints the answer to its own offer, not an older one or another offer's", async () => {
  const { admin, nats, workspace, ws } = await setUp("remote", { allowWrites: true });
  const env = { CONTRACTBUS_NATS: nats.url };
  const answer = (name: string, uri: string) =>
    admin.create(
      anEvent(name, "render", {
        spec: { direction: "inbound", kind: "answer", tag: "ssh", inReplyTo: { uri }, ciphertext: `${name} answer` },
        status: { phase: "Received" },
      }),
    );
  await admin.create(aContract("render", { status: { phase: "Held" } }));
  await answer("older", "at://an-earlier-offer");
  await startExample("requester", [workspace, (await submitEndpoint()).url], { env });
  const example = await startExample("offer-answer", [workspace, "render"], { env, input: "sealed offer" });

  const { event: offer } = await ws.events.waitFor((change) => change.event?.status?.phase === "Submitted");
  expect(offer.spec).toMatchObject({ kind: "offer", ciphertext: "sealed offer" });
  await answer("other", "at://a-later-offer");
  await answer("right", offer.status.record.uri);

  expect(await example.finished).toMatchObject({ code: 0, stdout: "right answer\n" });
  await expect(admin.get(offer)).rejects.toMatchObject({ status: 404 });
});
