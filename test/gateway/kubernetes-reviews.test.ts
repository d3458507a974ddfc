// What `--auth kubernetes` sends, and how much of it, as a mock API server sees it.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { Glob } from "../../api/workspaces.ts";
import { deferred } from "../../internal/async/index.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { kubernetesAuth, REVIEW_RATE, UNKNOWN_TOKEN_RATE } from "../../src/gateway/auth/kubernetes/auth.ts";
import { selfSigned } from "../kube/certificates.ts";
import { captureLogs, cleanUp, closedAfter, eventually, kubeconfigFile } from "../support/index.ts";

/** Without one, each source would read all of the machine's authorities. */
const { cert: ca } = selfSigned("unused");
const IDENTITY = { uid: "u-1", groups: ["team"], extra: { "example.com/scope": ["a", "b"] } };
/** In place of a status. */
const CUT = 0;
const WATCH = { verb: "watch", topic: "events" } as const;
const from = (token: string, address = "192.0.2.1") => ({ token, address });
const times = <Item>(length: number, make: (index: number) => Item) => Array.from({ length }, (_, i) => make(i));

/** The token `of-NAME` is NAME's, who may do anything. `answer` can reply otherwise, with a status and a body. */
async function reviewing(audience?: string, sourceNames = ["eu", "us", "kcp"]) {
  const mock = { seen: [], open: 0, mostOpen: 0, answer: (_review): unknown => undefined };
  const server = createServer(async (request, response) => {
    const { kind, spec } = await json(request);
    const review = { kind, spec, at: request.url.split("/apis/")[0] };
    mock.seen.push(review);
    mock.mostOpen = Math.max(mock.mostOpen, ++mock.open);
    const username = /^of-(.*)/.exec(spec.token)?.[1];
    const status = spec.token ? { authenticated: !!username, user: { username, ...IDENTITY } } : { allowed: true };
    const [code, body] = (await mock.answer(review)) ?? [201, { status }];
    mock.open--;
    if (code === CUT) request.socket.resetAndDestroy();
    else response.writeHead(code).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  cleanUp(() => server.close().closeAllConnections());
  const at = (path: string) => ({ url: `http://127.0.0.1:${server.address().port}${path}`, ca, token: "own" });
  const kubeconfig = await kubeconfigFile({ eu: at("/eu"), us: at("/us"), kcp: at("/kcp/clusters/root:provider") });
  const sources = {
    eu: { context: "eu" },
    us: { context: "us", alias: "arn:aws:eks:cluster/us" },
    kcp: { context: "kcp", kcpExport: "computecontracts" },
    far: { context: "kcp", kcpExport: "computecontracts", alias: "far" },
  };
  const logs = captureLogs();
  const options = { sources: sourceNames.map((name) => ({ kubeconfig, ...sources[name] })) };
  return { mock, logs, auth: closedAfter(kubernetesAuth(options, audience, new Telemetry(logs.logger))) };
}

describe("a review", () => {
  test.each([
    ["eu", "/eu", undefined],
    ["eu/team-a", "/eu", "team-a"],
    [new Glob("eu/team-a"), "/eu", "team-a"],
    [new Glob("eu/*"), "/eu", undefined],
    [new Glob("eu/team-**"), "/eu", undefined],
    ["arn:aws:eks:cluster/us/team-a", "/us", "team-a"],
    ["root:acme", "/kcp/clusters/root:acme", undefined],
    ["root:user:bob/team-a", "/kcp/clusters/root:user:bob", "team-a"],
    ["far:root:acme/team-a", "/kcp/clusters/root:acme", "team-a"],
    [new Glob("far:root:acme/*"), "/kcp/clusters/root:acme", undefined],
  ])("about %j goes to %s alone, for the namespace %s", async (workspace, at, namespace) => {
    const { auth, mock } = await reviewing(undefined, ["eu", "us", "kcp", "far"]);
    const caller = await auth.authenticate(from("of-ann"), workspace);
    expect(await caller.may({ ...WATCH, workspace, name: "key", subresource: "status" })).toBe(true);
    expect(new Set(mock.seen.map((review) => review.at))).toEqual(new Set([at]));
    const attributes = { group: "contractbus", resource: "events", verb: "watch", name: "key", subresource: "status" };
    expect(mock.seen.at(-1).spec).toEqual({
      user: "ann",
      ...IDENTITY,
      resourceAttributes: { ...attributes, namespace },
    });
  });

  test("is never sent for a name that is unknown or malformed, or for a glob that could reach further", async () => {
    const { auth, mock } = await reviewing(undefined, ["eu", "us", "kcp", "far"]);
    const names = [
      ...["", "asia", "asia/team-a", "eu/", "eu/*", "eu/A", "eu/a/b", "eu/..", "eu/a\n", "arn:aws:eks:cluster"],
      ...["root:", "root::a", "root:*", "root:a/", "root:a/../b", "root:a?x=1", "root:a#", "root:%2e%2e", "root:a\\b"],
      ...["far:", "far:*", "far:..", "far:/a", "far:root:a b"],
      // This could be the home of the user ann/b, as well as a namespace in ann's.
      "user:ann/b",
    ];
    const globs = [
      "**",
      "*",
      "*/team-a",
      "eu*",
      "eu**",
      "e*/a",
      "arn:aws:eks:cluster/*",
      "root:*",
      "root:a*/b",
      "far:**",
    ];
    for (const workspace of [...names, ...globs.map((pattern) => new Glob(pattern))]) {
      expect(await auth.authenticate(from("of-ann"), workspace), JSON.stringify(workspace)).toBeUndefined();
    }
    expect(await auth.authenticate({ token: undefined, address: "" }, "eu")).toBeUndefined();
    expect(mock.seen).toEqual([]);
  });

  test("of one cluster or kcp workspace counts for no other", async () => {
    const { auth, mock } = await reviewing();
    const clusters = ["eu", "arn:aws:eks:cluster/us", "root:a", "root:b"];
    for (const cluster of clusters) {
      const caller = await auth.authenticate(from("of-ann"), cluster);
      expect(caller.name).toBe(`${cluster}/ann`);
      const sent = mock.seen.length;
      for (const workspace of clusters.filter((other) => other !== cluster)) {
        expect([caller.belongsTo(workspace), await caller.may({ ...WATCH, workspace })]).toEqual([false, false]);
      }
      expect(mock.seen).toHaveLength(sent);
    }
    expect(mock.seen.filter(({ kind }) => kind === "TokenReview")).toHaveLength(clusters.length);
  });

  test("with no workspace goes to the only cluster, and otherwise nowhere", async () => {
    expect((await (await reviewing(undefined, ["eu"])).auth.authenticate(from("of-ann"), undefined)).name).toBe(
      "eu/ann",
    );
    for (const sources of [["eu", "us"], ["eu", "kcp"], ["kcp"]]) {
      const { auth } = await reviewing(undefined, sources);
      await expect(auth.authenticate(from("of-ann"), undefined)).rejects.toMatchObject({
        code: "invalid",
        message: expect.stringContaining("?cluster=NAME"),
      });
    }
  });

  test("that accepts a token must name the audience", async () => {
    const { auth, mock } = await reviewing("bus");
    expect(await auth.authenticate(from("of-ann"), "eu")).toBeUndefined();
    expect(mock.seen).toMatchObject([{ spec: { audiences: ["bus"] } }]);
  });

  test.each([
    [403, { kind: "Status", message: "no" }, /grant the gateway's user create on tokenreviews/],
    [502, "cannot pass on of-ann", /502; check the health/],
    [201, {}, /holds no verdict/],
    [201, { status: { authenticated: true, user: {} } }, /holds no verdict/],
  ])("that is answered %i %j rejects, is logged once without the token, and is not kept", async (code, body, cause) => {
    const { auth, mock, logs } = await reviewing();
    mock.answer = () => [code, body];
    for (const _ of [1, 2]) {
      await expect(auth.authenticate(from("of-ann"), "eu")).rejects.toMatchObject({ code: "unavailable" });
    }
    expect(logs.matching(/failed/)).toMatchObject([{ source: "eu", cause: expect.stringMatching(cause) }]);
    expect(logs.text()).not.toContain("of-ann");
    mock.answer = () => undefined;
    const caller = await auth.authenticate(from("of-ann"), "eu");
    mock.answer = () => [code, body];
    await expect(caller.may({ ...WATCH, workspace: "eu" })).rejects.toMatchObject({ code: "unavailable" });
  });

  test("whose connection is cut is sent once more", async () => {
    const { auth, mock } = await reviewing();
    mock.answer = () => (mock.seen.length === 2 ? undefined : [CUT]);
    expect(await auth.authenticate(from("of-ann"), "eu")).toBeDefined();
    await expect(auth.authenticate(from("of-bob"), "eu")).rejects.toMatchObject({ code: "unavailable" });
    expect(mock.seen).toHaveLength(4);
  });

  test("that is never answered fails, and holds up no other cluster meanwhile", async () => {
    const { auth, mock, logs } = await reviewing();
    mock.answer = ({ at }) => (at === "/eu" ? new Promise(() => {}) : undefined);
    const stalled = Promise.allSettled(times(16, (index) => auth.authenticate(from(`of-${index}`), "eu")));
    expect(await auth.authenticate(from("of-ann"), "root:acme")).toBeDefined();
    expect(logs.matching(/failed/)).toEqual([]);
    expect((await stalled)[0].reason).toMatchObject({ code: "unavailable" });
    expect(logs.matching(/no verdict came within/)).not.toEqual([]);
  });
});

test("1,000 callers with one token cost two reviews, then and just after", async () => {
  const { auth, mock } = await reviewing();
  const call = async () => (await auth.authenticate(from("of-ann"), "eu/a")).may({ ...WATCH, workspace: "eu/a" });
  expect(new Set([...(await Promise.all(times(1_000, call))), await call()])).toEqual(new Set([true]));
  expect(mock.seen.map(({ kind }) => kind)).toEqual(["TokenReview", "SubjectAccessReview"]);
});

test("more good tokens than the limit on unknown ones can come from one address at once", async () => {
  const { auth } = await reviewing();
  const tokens = times(2 * UNKNOWN_TOKEN_RATE.burst, (index) => from(`of-${index}`));
  expect(await Promise.all(tokens.map((token) => auth.authenticate(token, "eu")))).not.toContain(undefined);
});

test.each(["eu", "asia"])("made-up tokens for %s are soon refused unreviewed, and others get in", async (cluster) => {
  const { auth, mock } = await reviewing();
  const codes = [];
  for (let index = 0; index < 500; index++) {
    codes.push(await auth.authenticate(from(`made-up-${index}`), cluster).catch(({ code }) => code));
    if (codes.at(-1)) break;
  }
  expect(codes.slice(UNKNOWN_TOKEN_RATE.burst)).toContain("rate-limited");
  const flood = Promise.allSettled(times(5_000, (index) => auth.authenticate(from(`other-${index}`), "eu")));
  expect(await auth.authenticate(from("of-ann", "192.0.2.2"), "eu")).toBeDefined();
  await flood;
  expect(mock.seen.length).toBeLessThan(codes.length + 100);
});

test("a caller's flood of accesses is bounded, and another caller's review passes it", async () => {
  const { auth, mock } = await reviewing();
  const [ann, bob] = await Promise.all(["of-ann", "of-bob"].map((token) => auth.authenticate(from(token), "eu")));
  const held = deferred<void>();
  mock.answer = () => held.promise;
  const ask = (caller, index: number) => caller.may({ ...WATCH, workspace: "eu", name: `name-${index}` });
  const flood = times(2 * REVIEW_RATE.burst, (index) => ask(ann, index).catch(({ code }) => code));
  expect(await Promise.race(flood)).toBe("rate-limited");
  const asked = ask(bob, 0);
  await eventually(() => mock.open > 0);
  held.resolve();
  expect(await asked).toBe(true);
  expect(mock.seen.findIndex(({ spec }) => spec.user === "bob")).toBeLessThan(40);
  expect(mock.mostOpen).toBeLessThanOrEqual(16);
});
