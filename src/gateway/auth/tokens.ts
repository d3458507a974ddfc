import { hash } from "node:crypto";
import { messageOf } from "../../../api/errors.ts";
import { Glob } from "../../../api/workspaces.ts";
import type { Metric, Telemetry } from "../../../internal/runtime/telemetry.ts";
import { followFile } from "../../settings/follow.ts";
import type { AccessVerb, Auth, Caller } from "./access.ts";
import { readTokensFile, type TokenEntry } from "./tokens-file.ts";

const REFUSED: Metric = {
  name: "contractbus_gateway_tokens_refused",
  help: "1 while the tokens file has changed, and cannot be used.",
};

const GRANTS: Readonly<Record<AccessVerb, "writes" | "groups" | undefined>> = {
  get: undefined,
  list: undefined,
  watch: undefined,
  work: "groups",
  create: "writes",
  update: "writes",
  delete: "writes",
};

/** `--auth tokens`. Throws a UsageError if the file is wrong. If it becomes wrong later, the last good tokens stay. */
export function tokensAuth(path: string, telemetry: Telemetry, signal: AbortSignal): Auth {
  const read = (): Map<string, Caller> =>
    new Map(readTokensFile(path).map((entry) => [digestOf(entry.token), callerOf(entry)]));
  let callers = read();
  let isRefused = false;
  const reload = (): void => {
    try {
      callers = read();
      isRefused = false;
      telemetry.log.info({ path, tokens: callers.size }, "read the gateway's tokens");
    } catch (error) {
      isRefused = true;
      telemetry.log.error({ cause: messageOf(error) }, "refused the tokens file; the tokens stay as they were");
    }
  };
  telemetry.gauge(REFUSED, () => Number(isRefused), signal);
  void followFile(path, reload, signal);
  return {
    signIn: { auth: "tokens", needsCluster: false },
    authenticate: async ({ token }) => (token === undefined ? undefined : callers.get(digestOf(token))),
  };
}

/** Tokens are looked up by their hash, so the time that a lookup takes says nothing about them. */
function digestOf(token: string): string {
  return hash("sha256", token, "base64");
}

function callerOf(entry: TokenEntry): Caller {
  const globs = entry.workspaces.map((pattern) => new Glob(pattern));
  const covers = (workspace: string | Glob): boolean =>
    globs.some((glob) => (workspace instanceof Glob ? glob.covers(workspace) : glob.matches(workspace)));
  const reaches: Caller["reaches"] = (claim) => globs.some((glob) => glob.reaches(claim));
  return {
    name: entry.name,
    reaches,
    // A caller of one namespace belongs to its cluster too, whose discovery it needs.
    belongsTo: (name) => (name instanceof Glob ? covers(name) : reaches({ kind: "kubernetes", name })),
    async may({ verb, workspace }) {
      const grant = GRANTS[verb];
      return covers(workspace) && (grant === undefined || entry[grant] === true);
    },
  };
}
