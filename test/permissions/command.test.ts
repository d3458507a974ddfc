import { expect, it } from "vitest";
import { MAX_WAIT_MS } from "../../api/watch.ts";
import { runCli } from "../support/index.ts";

const run = (line: string) => runCli(["permissions", ...line.split(" ").filter(Boolean)]);
const printed = async (line: string) => JSON.parse((await run(`${line} --json`)).stdout);

it("prints JSON for another bus, with a workspace's name as one token", async () => {
  const { stdout } = await runCli(["permissions", "--bus", "other", "--workspace", 'user:a.b "c" >', "--json"]);
  const token = "user:a%2Eb%20%22c%22%20%3E";
  const inboxPrefix = `_INBOX.other.workspace.${token}`;
  expect(JSON.parse(stdout)).toMatchObject({
    inboxPrefix,
    permissions: { subscribe: { allow: [`${inboxPrefix}.>`, `other.forgotten.${token}.*`, `other.state.${token}.>`] } },
  });
});

it.each(["", "--groups"])(
  "grants and exports only the leader's subjects, with --no-stream and --account %s",
  async (groups) => {
    const [noStream, account] = await Promise.all([
      printed(`--workspace w --no-stream ${groups}`),
      printed(`--workspace w --account team --bus-account BUS ${groups}`),
    ]);
    const services = [
      ...["watch", "status", "explain"].map((kind) => `contractbus.${kind}.w.*`),
      "contractbus.groups.w",
      "contractbus.topics.w",
      ...(groups ? ["contractbus.work.w.*"] : []),
    ];
    const stream = "contractbus.forgotten.w.*";
    const inboxPrefix = "_INBOX.contractbus.workspace.w";
    const permissions = { publish: { allow: services }, subscribe: { allow: [`${inboxPrefix}.>`, stream] } };
    const user = { inboxPrefix, permissions, ...(groups && { groupKey: expect.stringMatching(/^[0-9a-f]{32}$/) }) };
    expect(noStream).toEqual(user);
    expect(account).toEqual({
      ...user,
      exports: [
        ...services.map((service) => ({ service, accounts: ["team"], response_threshold: "60s" })),
        { stream, accounts: ["team"] },
      ],
      imports: [
        ...services.map((subject) => ({ service: { account: "BUS", subject } })),
        { stream: { account: "BUS", subject: stream } },
      ],
    });
    expect(Number.parseInt(account.exports[0].response_threshold, 10) * 1000).toBeGreaterThan(MAX_WAIT_MS);
  },
);

it.each([
  ["", "say whose permissions"],
  ["--operator --serve", "say whose permissions"],
  ["--workspace root:*", "cannot grant a glob"],
  ["--operator --inbox-prefix _INBOX", "everyone's replies"],
  ["--operator --no-stream", "--no-stream goes with --workspace"],
  ["--serve --account a", "--account goes with --workspace"],
  ["--workspace w --bus-account a", "--bus-account goes with --account"],
  ["--workspace w --account CONTRACTBUS", "the bus's own account"],
  ['--workspace w --account a"]\nusers:', "must be an account's name"],
])("refuses %j", async (line, problem) => {
  expect(await run(line)).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining(problem) });
});

it("warns of a domain that it has no use for", async () => {
  const { code, stdout, stderr } = await run("--workspace w --no-stream --js-domain hub");
  expect([code, stderr]).toEqual([0, expect.stringContaining("--js-domain has no effect with --no-stream")]);
  expect(stdout).not.toContain("$JS");
});
