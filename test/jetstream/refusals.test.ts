// NATS refuses a publish or a subscription apart from any request, so that without care it looks like silence.
import { describe, expect, it } from "vitest";
import { readStream } from "../../internal/nats/subscribe/mirror.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { busClient } from "../../src/client/workspaces.ts";
import { record } from "../bus/harness.ts";
import { closedAfter, eventually, privateNats, runCli } from "../support/index.ts";
import { linkTo, placeOn } from "./harness.ts";

/** A server with the user `free`, whom every connection without a login becomes, and the user `held`. */
async function natsDenying(action, subject) {
  const held = { user: "held", password: "p", permissions: { [action]: { deny: [subject] } } };
  const users = JSON.stringify([{ user: "free", password: "p" }, held]);
  const nats = await privateNats({ config: `authorization { users: ${users} }\nno_auth_user: free` });
  return { nats, held: { servers: nats.url, user: "held", password: "p" } };
}

describe.concurrent("a subscriber", () => {
  it.each([
    ["publish", "contractbus.status.>"],
    ["publish", "$JS.API.CONSUMER.CREATE.>"],
    ["publish", "$JS.API.CONSUMER.INFO.>"],
    ["publish", "$JS.API.CONSUMER.MSG.NEXT.>"],
    ["subscribe", "_INBOX.>"],
  ])("that may not %s %s fails without waiting, and is told that NATS refused", async (action, subject) => {
    const { nats, held } = await natsDenying(action, subject);
    const { newBus, reader } = await placeOn(nats);
    await newBus().start();
    const events = await reader(held);
    // The test would run out of time before the call does.
    await expect(events.get("a", { timeoutMs: 3_600_000 })).rejects.toMatchObject({
      name: "StaleError",
      reason: "forbidden",
      message: expect.stringContaining("NATS does not permit"),
    });
    const member = record(events, { group: "g" });
    await eventually(() => expect(member.subscription.status.detail).toContain("NATS does not permit"));
  });

  it.each([
    ["publish", "contractbus.>"],
    ["subscribe", "_INBOX.>"],
  ])("that may not %s %s is told so when it asks the leader for a group's work", async (action, subject) => {
    const { nats, held } = await natsDenying(action, subject);
    const { newBus, remote } = await placeOn(nats);
    await newBus().start();
    const member = record(await remote(held), { group: "g" });
    await member.until("stale", "forbidden");
    expect(member.subscription.status.detail).toContain("NATS does not permit");
  });

  it("on the command line says the same", async () => {
    const { nats } = await natsDenying("publish", "contractbus.>");
    const login = ["--nats", nats.url, "--user", "held", "--password", "p"];
    expect(await runCli(["get", "eu-1/team-a", "--timeout", "1h", ...login])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/contractbus: .*NATS does not permit this publish on contractbus\.status/),
    });
  });

  it("is told when its connection has no room for another subscription", async () => {
    const nats = await privateNats({ config: "max_subscriptions: 40" });
    const { newBus, reader } = await placeOn(nats);
    await newBus().start();
    const events = await reader();
    const all = Array.from({ length: 42 }, () => record(events).subscription);
    await eventually(() => all.some(({ status }) => /max_subscriptions/i.test(status.detail)));
    await eventually(() => all.filter(({ status }) => status.type === "synced").length === 39);
  });

  it("is told when NATS refuses its login after a restart", async () => {
    const nats = await privateNats();
    const { newBus, reader } = await placeOn(nats);
    await newBus().start();
    const { subscription } = record(await reader());
    await subscription.synced;
    await nats.restart({ config: "authorization { token: new }" });
    await eventually(() => expect(subscription.status.detail).toContain("refused the login"));
    await nats.restart({ config: "" });
    await eventually(() => subscription.status.type === "synced");
  });

  it("is told when its connection is closed for good", async () => {
    const nats = await privateNats();
    const { newBus, workspace } = await placeOn(nats);
    await newBus().start();
    const link = await linkTo({ servers: nats.url });
    const { events } = closedAfter(
      busClient({
        feed: (selector, sink, signal) => readStream({ link, selector, sink, signal }),
        log: new Telemetry().log,
      }),
    ).workspace(workspace);
    const seen = record(events);
    await seen.subscription.synced;
    await link.connection.protocol.close(new Error("the client gave up"));
    const detail = expect.stringMatching(/closed for good \(the client gave up\)/);
    await eventually(() => expect(seen.subscription.status).toMatchObject({ type: "stale", permanent: true, detail }));
    await expect(events.list({ timeoutMs: 3_600_000 })).rejects.toThrow("closed for good");
  });
});

describe.concurrent("a bus", () => {
  it.each([
    ["subscribe", "contractbus.status.>"],
    ["publish", "$JS.API.CONSUMER.MSG.NEXT.>"],
  ])("that may not %s %s is not ready, and says why", async (action, subject) => {
    const { nats, held } = await natsDenying(action, subject);
    const { newBus } = await placeOn(nats);
    const first = newBus();
    await first.start();
    await first.close();
    await expect(newBus({ nats: held }).start()).rejects.toThrow("NATS does not permit");
  });

  it("that may not store records tells its subscribers so", async () => {
    const { nats, held } = await natsDenying("publish", "contractbus.state.>");
    const { newBus, reader } = await placeOn(nats, { topics: ["events", "contracts"] });
    const bus = newBus({ nats: held });
    bus.start().catch(() => {});
    const { subscription } = record(await reader());
    await eventually(() => expect(subscription.status.detail).toContain("NATS does not permit a publish under"));
    expect(bus.readiness().ready).toBe(false);
  });

  it("that may not hear the requests of `explain` is ready, and shows the problem", async () => {
    const { nats, held } = await natsDenying("subscribe", "contractbus.explain.>");
    const bus = (await placeOn(nats)).newBus({ nats: held });
    await bus.start();
    await eventually(() => expect(bus.readiness().sources[0].problems.NATS).toContain("contractbus.explain"));
  });
});
