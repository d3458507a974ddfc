import { describe, expect, test, vi } from "vitest";
import { CONTRACT_API_VERSION, CONTRACT_EVENTS } from "../../api/resources.ts";
import * as timers from "../../internal/async/timers.ts";
import type { Query } from "../../internal/runtime/source.ts";
import type { BusOptions } from "../../src/settings/options.ts";
import { eventually } from "../support/index.ts";
import { follow, open } from "./follow.ts";
import { answer, type Call, line, object, ScriptedServer } from "./scripted-server.ts";

/** A pause of exactly one second lasts until a test ends it. Only Retry-After asks for that, since a backoff has jitter. */
const oneSecondPauses: (() => void)[] = [];
const { pause } = timers;
vi.spyOn(timers, "pause").mockImplementation((ms, signal) =>
  ms === 1000 ? new Promise((resolve) => oneSecondPauses.push(resolve)) : pause(ms, signal),
);

const EXPIRED = { kind: "Status", code: 410, reason: "Expired" };

/** A server that holds `x` and `y`, and a watch on it. */
async function start(prepare: (server: ScriptedServer) => void = () => {}, options: BusOptions = {}, query?: Query) {
  const server = await ScriptedServer.start();
  server.objects = [object("x", 1), object("y", 2)];
  prepare(server);
  const opened = open({ kubeconfig: await server.kubeconfig(), ...options });
  return { server, ...opened, ...follow(opened.source, query) };
}

async function startReady(...parameters: Parameters<typeof start>) {
  const started = await start(...parameters);
  await started.becomes("ready");
  return started;
}

const watchNumber = (server: ScriptedServer, count: number) =>
  eventually(() => server.watches.size > 0 && (server.called("watch")[count - 1] ?? false)) as Promise<Call>;

describe.concurrent("a first list", () => {
  test("is consistent, is passed on page by page, and is followed by a watch from its version", async () => {
    const { server, history, held } = await startReady((server) => {
      server.pageSize = 1;
    });
    expect(history()).toEqual(["x", "y"]);
    expect(held.get("c/a x")?.body).toMatchObject({ apiVersion: CONTRACT_API_VERSION, kind: "ContractEvent" });
    expect(server.called("list").map(({ query }) => query)).toEqual([
      { limit: "500" },
      { limit: "500", continue: "1" },
    ]);
    expect(server.called("watch")[0].query).toEqual({
      watch: "true",
      resourceVersion: "10",
      allowWatchBookmarks: "true",
      timeoutSeconds: "60",
    });
  });

  test("that expires starts again, and deletes what has gone only once it is complete", async () => {
    const { history, states } = await startReady((server) => {
      server.pageSize = 1;
      server.next("list", (call) => server.serve(call));
      server.next("list", (call) => {
        server.objects = [object("y", 2), object("z", 3)];
        answer(call, 410, EXPIRED);
      });
    });
    expect(history()).toEqual(["x", "y", "z", "-x"]);
    expect(states).toEqual(["ready"]);
  });

  test("that is told to wait asks again after as long as Retry-After says", async () => {
    const order: string[] = [];
    const { server, source, states, becomes } = await start((server) => {
      server.next("list", (call) => answer(call, 429, { message: "too many requests" }, { "retry-after": "1" }));
      server.next("list", (call) => {
        order.push("second list");
        server.serve(call);
      });
    });
    await eventually(() => oneSecondPauses.length === 1);
    // A list that did not wait for the pause would be sent before this request has been answered.
    await source.identify(new AbortController().signal);
    order.push("end of the pause");
    oneSecondPauses[0]();
    await becomes("ready");
    expect(server.calls.map(({ verb }) => verb)).toEqual(["discover", "list", "get", "list", "watch"]);
    expect(order).toEqual(["end of the pause", "second list"]);
    expect(states).toEqual(["ready"]);
  });

  test("of objects too large for one page asks for fewer", async () => {
    const { server, names } = await startReady((server) => {
      server.next("list", (call) => answer(call, 200, " ".repeat(65 * 1024 * 1024)));
    });
    expect(server.called("list").map(({ query }) => query.limit)).toEqual(["500", "63"]);
    expect(names()).toEqual(["x", "y"]);
  });

  test.each([
    ["a web page", "<html>Sign in</html>", /not JSON/],
    ["JSON that is no list", { kind: "Status" }, /malformed/],
  ])("answered with %s is an outage, not an empty list", async (_, body, detail) => {
    const { becomes } = await start((server) => {
      server.script = (call) => call.verb === "list" && answer(call, 200, body);
    });
    expect(await becomes("source-down")).toMatch(detail);
  });

  test("with no version is made again whenever a watch ends", async () => {
    const { server, names, states } = await startReady(
      (server) => {
        server.version = "";
      },
      { watchTimeoutMs: 1000 },
    );
    server.objects = [object("z", 3)];
    await eventually(() => expect(names()).toEqual(["z"]));
    expect(server.called("watch")[0].query).not.toHaveProperty("resourceVersion");
    expect(states).toEqual(["ready"]);
  });
});

describe.concurrent("a watch", () => {
  test("passes on one batch for each read, whichever byte the network splits at", async () => {
    const { server, history, held } = await startReady();
    const last = Buffer.from(line("ADDED", { ...object("z", 13), spec: "😀" }));
    const split = last.indexOf("😀") + 2;
    const first = line("MODIFIED", object("x", 11)) + line("DELETED", object("y", 12));
    server.send(Buffer.concat([Buffer.from(first), last.subarray(0, split)]));
    await eventually(() => history().length === 2);
    server.send(last.subarray(split));
    await eventually(() => expect(history()).toEqual(["x y", "x -y", "z"]));
    expect(held.get("c/a z")?.body).toMatchObject({ spec: "😀" });
  });

  test("passes on nothing for a state that is held already", async () => {
    const { server, history } = await startReady();
    server.send(line("ADDED", object("x", 1)) + line("DELETED", object("w", 11)) + line("ADDED", object("z", 12)));
    await eventually(() => expect(history()).toEqual(["x y", "z"]));
  });

  test("that is quiet lasts until its timeout, and goes on from the last bookmark on the same socket", async () => {
    const bookmarked = (server: ScriptedServer) =>
      server.next("watch", (call) => {
        server.serve(call);
        server.send(line("BOOKMARK", { metadata: { resourceVersion: "77" } }));
      });
    const { server, states } = await startReady(bookmarked, { watchTimeoutMs: 1000 });
    expect((await watchNumber(server, 3)).query.resourceVersion).toBe("77");
    expect(server.called("list")).toHaveLength(1);
    expect(server.sockets.size).toBeLessThanOrEqual(2);
    expect(states).toEqual(["ready"]);
  });

  test("that is cut in mid-line resumes from the last whole event, and stays ready", async () => {
    const { server, names, states } = await startReady();
    server.send(`${line("ADDED", object("z", 11))}{"type":"ADDED","object":{"meta`);
    await eventually(() => names().includes("z"));
    server.cut();
    expect((await watchNumber(server, 2)).query.resourceVersion).toBe("11");
    expect(server.called("list")).toHaveLength(1);
    expect(states).toEqual(["ready"]);
  });

  test("that goes silent is replaced", async () => {
    const silent = (server: ScriptedServer) => server.next("watch", ({ response }) => response.flushHeaders());
    const { server, states } = await startReady(silent, { watchTimeoutMs: 1000 });
    expect((await watchNumber(server, 2)).query.resourceVersion).toBe("10");
    expect(states).toEqual(["ready"]);
  });

  test.each([
    ["an ERROR event", line("ERROR", { code: 500, message: "etcd is away" })],
    ["a line that is not JSON", "garbage\n"],
  ])("ends at %s, keeping what came before and skipping nothing after", async (_, bad) => {
    const { server, names } = await startReady();
    server.send(line("ADDED", object("before", 11)) + bad + line("ADDED", object("after", 13)));
    expect((await watchNumber(server, 2)).query.resourceVersion).toBe("11");
    expect(names()).toEqual(["before", "x", "y"]);
  });

  test("that the server keeps closing at once is retried ever more slowly, and then reported", async () => {
    const { server, becomes } = await start((server) => {
      server.script = (call) => call.verb === "watch" && answer(call, 200, "");
    });
    expect(await becomes("source-down")).toMatch(/ends each watch at once/);
    expect(server.called("watch").length).toBeLessThanOrEqual(7);
  });

  test("leaves no more sockets after many cuts than after none", async () => {
    const { server, names } = await startReady();
    for (let round = 1; round <= 10; round++) {
      server.send(line("ADDED", object(`n${round}`, 10)));
      await eventually(() => names().includes(`n${round}`));
      server.cut();
      await watchNumber(server, round + 1);
    }
    await eventually(() => server.sockets.size <= 2, 5_000);
  });

  test("can keep integers past 2^53 exact, and leaves strings and fractions alone", async () => {
    const { server, held } = await startReady(undefined, {}, { resource: CONTRACT_EVENTS, exactIntegers: true });
    const spec = String.raw`[9223372036854775807,-9007199254740993,9007199254740991,0.12345678901234567,"\" 12345678901234567890"]`;
    server.send(line("ADDED", { ...object("z", 11), spec: "?" }).replace('"?"', spec));
    await eventually(() => held.has("c/a z"));
    expect(held.get("c/a z")?.body).toMatchObject({
      spec: ["9223372036854775807", "-9007199254740993", 2 ** 53 - 1, 0.12345678901234566, '" 12345678901234567890'],
    });
  });
});

describe.concurrent("a relist", () => {
  const expiries: [string, (server: ScriptedServer) => void][] = [
    ["as an ERROR event", (server) => server.send(line("ERROR", EXPIRED))],
    [
      "as the reply's status",
      (server) => {
        server.next("watch", (call) => answer(call, 410, EXPIRED));
        server.cut();
      },
    ],
  ];

  test.each(expiries)("follows a 410 %s, passes on the difference as one batch, and stays ready", async (_, expire) => {
    const { server, history, held, states, metric } = await startReady((server) => server.objects.push(object("k", 3)));
    server.pageSize = 1;
    server.objects = [object("k", 3), object("x", 1, { uid: "made-again" }), object("z", 9)];
    expire(server);
    await eventually(() => expect(history()).toEqual(["x y k", "x z -y"]));
    expect(held.get("c/a x")?.uid).toBe("made-again");
    expect(states).toEqual(["ready"]);
    expect(metric("contractbus_lists_total", { cause: "expired" })).toBe(1);
  });

  test("that fails half way passes on nothing", async () => {
    const { server, watch, history, becomes } = await startReady();
    server.pageSize = 1;
    server.objects = [object("v", 5), object("w", 6)];
    server.script = (call) => "continue" in call.query && answer(call, 500);
    watch.relist();
    await becomes("source-down");
    expect(history()).toEqual(["x y"]);
    server.script = () => false;
    await becomes("ready");
    expect(history()).toEqual(["x y", "v w -x -y"]);
  });

  test("asked for during a list begins after it was asked for", async () => {
    let held: Call | undefined;
    const { server, watch } = await start((server) =>
      server.next("list", (call) => {
        held = call;
      }),
    );
    await eventually(() => held !== undefined);
    const askedAt = performance.now();
    watch.relist();
    server.serve(held as Call);
    await eventually(() => {
      const health = watch.health();
      return health.ready && health.listedAt > askedAt;
    });
    expect(server.called("list")).toHaveLength(2);
  });

  test("comes by itself, and counts as drift only what the watch would never have brought", async () => {
    const drifting = (server: ScriptedServer) => {
      server.next("list", (call) => server.serve(call));
      server.next("list", (call) => {
        server.objects = [object("x", 1), object("missed", 5), object("late", 11)];
        server.version = "11";
        server.script = (watch) =>
          watch.query.resourceVersion === "10" && answer(watch, 200, line("ADDED", object("late", 11)));
        server.serve(call);
      });
    };
    const { names, metric, states, logs } = await startReady(drifting, { relistIntervalMs: 1000 });
    await eventually(() => metric("contractbus_drift_total") > 0);
    expect(metric("contractbus_drift_total")).toBe(2);
    expect(names()).toEqual(["late", "missed", "x"]);
    expect(logs.matching(/had missed/)).toHaveLength(1);
    expect(states).toEqual(["ready"]);
  });

  test("gives everything again to a sink that threw", async () => {
    const { server, source } = await startReady();
    const changed = vi.fn();
    const watch = source.watch({ resource: CONTRACT_EVENTS }, { changed, healthChanged() {} });
    await eventually(() => watch.health().ready);
    changed.mockImplementationOnce(() => {
      throw new Error("a fault in the sink");
    });
    server.objects = [object("x", 1)];
    server.send(line("DELETED", object("y", 11)));
    await eventually(() => changed.mock.calls.length === 3);
    expect(changed.mock.lastCall?.[0]).toMatchObject([{ name: "x" }, { name: "y", body: undefined }]);
  });
});

describe.concurrent("health", () => {
  test("after an outage is ready only once a new list has been passed on, and the log says each thing once", async () => {
    const { server, becomes, names, states, logs, metric } = await startReady();
    server.script = (call) => answer(call, 503);
    server.cut();
    await becomes("source-down");
    await eventually(() => server.called("discover").length >= 2);
    expect(names()).toEqual(["x", "y"]);
    expect(metric("contractbus_watches", { source: "c", state: "source-down" })).toBe(1);
    expect(metric("contractbus_watch_silence_seconds")).toBeGreaterThan(0);

    server.objects = [object("z", 9)];
    server.script = () => false;
    await becomes("ready");
    expect(names()).toEqual(["z"]);
    expect(states).toEqual(["ready", "source-down", "ready"]);
    expect(logs.lines.map(({ msg }) => msg)).toEqual(["watching failed; retrying", "watching works again"]);
  });

  test("notices a server that was restored behind one cut connection, and trusts none of its versions", async () => {
    const { server, history, states } = await startReady();
    server.objects = [object("x", 1)];
    server.version = "1";
    server.cut();
    await eventually(() => expect(states).toEqual(["ready", "source-down", "ready"]));
    expect(history()).toEqual(["x y", "x -y"]);
  });

  test("vouches for no workspace of a kind's new scope before it is listed", async () => {
    const { server, state, becomes, held } = await startReady();
    let list: Call | undefined;
    server.namespaced = false;
    server.objects = [object("x", 5, { namespace: undefined })];
    server.next("list", (call) => {
      list = call;
    });
    server.send(line("ERROR", EXPIRED));
    await eventually(() => list !== undefined);
    expect([state("c"), state("c/a")]).toEqual(["starting", "not-served"]);
    server.serve(list as Call);
    await becomes("ready", "c");
    expect([...held.keys()]).toEqual(["c x"]);
  });

  test("puts no control character from the server in its detail", async () => {
    const { becomes } = await start((server) => {
      server.script = (call) => answer(call, 500, { message: "a\u001b[2J\nb" });
    });
    expect(await becomes("source-down")).toContain("(a [2J b)");
  });
});

describe.concurrent("stopping", () => {
  test("during a list opens no watch, calls no sink, and drops the request", async () => {
    const { server, watch, batches, states } = await start((server) => server.next("list", () => {}));
    await eventually(() => server.called("list").length === 1);
    watch.stop();
    await eventually(() => server.sockets.size === 0);
    expect([server.called("watch"), batches, states]).toEqual([[], [], []]);
  });

  test("one of two equal queries of one tick leaves the other on the watch that they share", async () => {
    const server = await ScriptedServer.start();
    const { source } = open({ kubeconfig: await server.kubeconfig() });
    const [first, second] = [follow(source), follow(source)];
    await second.becomes("ready");
    first.watch.stop();
    server.send(line("ADDED", object("z", 11)));
    await eventually(() => second.names().includes("z"));
    expect(first.names()).toEqual([]);
    expect(server.called("watch")).toHaveLength(1);
    second.watch.stop();
    await eventually(() => server.watches.size === 0);
  });
});
