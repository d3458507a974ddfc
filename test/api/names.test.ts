import fc from "fast-check";
import { expect, test } from "vitest";
import { contractCategory } from "../../api/contracts.ts";
import { decodeToken, encodeToken, MAX_WORKSPACE_TOKEN_LENGTH, Subjects } from "../../api/subjects.ts";
import { claimsOverlap, Glob, isSameCluster } from "../../api/workspaces.ts";

const subjects = new Subjects();
const anyText = fc.string({ unit: "binary", minLength: 1 });

test("any workspace and contract reference make one subject of six tokens, which reads back", () => {
  const property = fc.property(anyText, anyText, (workspace, reference) => {
    const address = { workspace, topic: "events", category: contractCategory(reference), name: "a.b" };
    expect(subjects.state(address)).toMatch(/^contractbus\.state\.[\w:/%-]+\.events\.[\w%-]+\.a%2Eb$/);
    expect(subjects.parseState(subjects.state(address))).toEqual(address);
    expect(decodeToken(encodeToken(workspace))).toBe(workspace);
  });
  fc.assert(property, { seed: 1 });
});

test("the longest subject fits the server's line with room for a reply subject", () => {
  const name = "a.".repeat(126).concat("a");
  const address = {
    workspace: "w".repeat(MAX_WORKSPACE_TOKEN_LENGTH),
    topic: "events",
    category: contractCategory(name),
    name,
  };
  expect(new Subjects("b".repeat(32)).state(address).length).toBeLessThan(2_200);
});

test.each(["%2e", "%41", "%", "%FF", "a b", ""])("the token %j is not one that the bus writes", (token) => {
  expect(decodeToken(token)).toBeUndefined();
});

test.each([
  ["root:*", "root:acme", true],
  ["root:*", "root:acme:prod", false],
  ["root:**", "root:acme:prod/ns", true],
  ["root:**", "root", false],
  ["*", "eu-1/team", false],
  ["*/team-*", "eu-1/team-a", true],
  ["eu.1", "eu-1", false],
  ["**a".repeat(200), `${"a".repeat(500)}b`, false],
])("the glob %s against %s is %s", (pattern, workspace, matches) => {
  expect(new Glob(pattern).matches(workspace)).toBe(matches);
});

const cluster = (name) => ({ kind: "kubernetes", name });
const kcp = (alias?) => ({ kind: "kcp", alias });

test("a glob reaches only the sources that could hold a match", () => {
  const claims = { eu: cluster("eu-1"), us: cluster("us-1"), kcp: kcp(), second: kcp("lab") };
  const reached = (pattern) => Object.keys(claims).filter((name) => new Glob(pattern).reaches(claims[name]));
  expect(["eu-*/**", "root:acme:**", "lab:**", "**"].map(reached)).toEqual([
    ["eu"],
    ["kcp"],
    ["second"],
    Object.keys(claims),
  ]);
});

test.each([
  [cluster("a"), cluster("a/b"), true],
  [cluster("a"), cluster("ab"), false],
  [cluster("root"), kcp(), true],
  [cluster("lab:x"), kcp("lab"), true],
  [kcp(), kcp(), true],
  [kcp(), kcp("root"), true],
  [kcp(), kcp("lab"), false],
])("the claims %j and %j overlap: %s", (a, b, overlap) => {
  expect([claimsOverlap(a, b), claimsOverlap(b, a)]).toEqual([overlap, overlap]);
});

test("clusters are compared on the most telling mark that both have", () => {
  expect(isSameCluster("uid:1,ca:old", "uid:1,ca:rotated")).toBe(true);
  expect(isSameCluster("uid:1,ca:shared", "uid:2,ca:shared")).toBe(false);
  expect(isSameCluster("uid:1,ca:x", "ca:x")).toBe(true);
  expect(isSameCluster("ca:y", "uid:1,ca:x")).toBe(false);
});
