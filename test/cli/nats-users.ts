import { Subjects } from "../../api/subjects.ts";
import { inboxPrefixOf, permissionsOf } from "../../internal/nats/admin/permissions.ts";
import { privateNats } from "../support/index.ts";

/** A server with a user for each role, who holds just that role's permissions. */
export async function natsWithUsers(roles) {
  const subjects = new Subjects();
  const prefixOf = (user) => inboxPrefixOf(subjects, roles[user]);
  const users = Object.keys(roles).map((user) => ({
    user,
    password: "secret",
    permissions: permissionsOf(subjects, roles[user], prefixOf(user)),
  }));
  const { url } = await privateNats({ config: `authorization { users: ${JSON.stringify(users)} }` });
  return {
    optionsOf: (user) => ({ servers: url, user, password: "secret", inboxPrefix: prefixOf(user) }),
    flagsOf: (user) => ["--nats", url, "--user", user, "--password", "secret", "--inbox-prefix", prefixOf(user)],
  };
}
