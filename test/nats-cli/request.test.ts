import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { blocksIn } from "../docs/pages.ts";
import { mustRun } from "../languages/toolchain.ts";
import { realMessages } from "../protocol/real-messages.ts";
import { runProgram, tempDirectory } from "../support/index.ts";

const programs = await tempDirectory();
await mustRun("go", ["install", "github.com/nats-io/natscli/nats@v0.5.0"], { env: { GOBIN: programs } });

let url: string;
beforeAll(async () => {
  ({ url } = await realMessages());
});

/** Each request, and the names that it must show. */
const REQUESTS: [subject: string, body: string, names: string[]][] = [
  ["contractbus.watch.eu-1/team-a.events", "", ["big", "guest-key", "offer-2"]],
  ["contractbus.watch.eu-1/team-a.events", '{"name": "guest-key"}', ["guest-key"]],
  ["contractbus.watch.eu-1/team-a.contracts", '{"fields": "contract.status.phase=Held"}', ["render-07"]],
  ["contractbus.sources.eu-1.watch.events", '{"workspaces": "eu-1/team-*"}', ["big", "guest-key", "offer-2"]],
];

it("these are the requests to the watch that docs/protocol.md prints", () => {
  const blocks = blocksIn("sh").filter(({ place }) => place.startsWith("docs/protocol.md"));
  const printed = blocks.flatMap(({ code }) => code.match(/^nats request \S+\.watch\..*/gm) ?? []);
  expect(printed).toEqual(REQUESTS.map(([subject, body]) => `nats request ${subject} '${body}'`));
});

it.each(REQUESTS)("nats request %s '%s' shows the records", async (subject, body, names) => {
  const args = ["--no-context", "--server", url, "request", subject, body];
  const { code, stdout, stderr } = await runProgram(join(programs, "nats"), args, {
    env: { XDG_CONFIG_HOME: programs },
  });
  expect(code, stderr).toBe(0);
  const page = JSON.parse(stdout.slice(stdout.indexOf('{"cursor"')));
  expect(page.state).toBe("synced");
  expect(page.changes.map(({ name }) => name).sort()).toEqual(names);
});
