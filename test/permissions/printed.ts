import { expect } from "vitest";
import { runCli } from "../support/index.ts";

/** What `contractbus permissions` prints for a user, cut into the pieces that go into nats-server's configuration. */
export async function printedUser(user: string, ...flags: string[]) {
  const { code, stdout, stderr } = await runCli(["permissions", ...flags]);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  const variable = (name: string) => new RegExp(`CONTRACTBUS_${name}=(\\S+)`).exec(stdout)?.[1];
  const list = (key: string) => new RegExp(`^${key}: \\[$(.*?)^\\]$`, "ms").exec(stdout)?.[1];
  return {
    login: { user, password: user, inboxPrefix: variable("INBOX_PREFIX"), groupKey: variable("GROUP_KEY") },
    entry: `{\nuser: ${user}\npassword: ${user}\n${stdout.split("\n\n").at(-1)}}`,
    exports: list("exports"),
    imports: list("imports"),
  };
}
