// The URLs of gateways, and the paths below them. No message repeats a URL, which may hold a secret.
import { orUndefined, UsageError } from "../../../api/errors.ts";
import { encodeToken } from "../../../api/subjects.ts";
import type { Glob } from "../../../api/workspaces.ts";
import { RequestFailure, type Route } from "../transport.ts";

type Servers = string | readonly string[];

const HTTP = /^https?:/i;
const URL_FORM = "a gateway's URL must look like https://HOST[:PORT][/PATH], or start with http://";

function textsOf(servers: Servers): string[] {
  return [servers].flat().flatMap((list) =>
    String(list)
      .split(",")
      .flatMap((url) => url.trim() || []),
  );
}

export function namesGateway(servers: Servers): boolean {
  return textsOf(servers).some((text) => HTTP.test(text));
}

/** Gives each URL without a slash at its end. Throws a UsageError. */
export function parseGateways(servers: Servers): string[] {
  const texts = textsOf(servers);
  if (!namesGateway(texts)) throw new UsageError(URL_FORM);
  if (!texts.every((text) => HTTP.test(text))) {
    throw new UsageError("the URLs mix a gateway's (http://, https://) with others: give one kind");
  }
  const urls = texts.map(parseGateway);
  if (new Set(urls.map(({ protocol }) => protocol)).size > 1) {
    throw new UsageError("the gateway's URLs mix http:// and https://: give one kind");
  }
  return urls.map(({ origin, pathname }) => origin + pathname.replace(/\/+$/, ""));
}

function parseGateway(text: string): URL {
  // A `/`, `?` or `#` in a login would make a host of its first part, so any `@` counts as one.
  if (text.includes("@")) {
    throw new UsageError("a gateway's URL takes no user or password: give a token instead; in a path, write @ as %40");
  }
  const url = orUndefined(() => new URL(text));
  if (!url || /\s/.test(text)) throw new UsageError(URL_FORM);
  if (/[?#]/.test(text)) throw new UsageError(`${URL_FORM}, and have no ? or #`);
  return url;
}

export function pathOf(route: Route): string {
  if (route.to === "write") return `/v1/api/${segment(route.workspace)}/events/${route.verb}`;
  if (route.to === "explain") return `/v1/explain/${segment(route.workspace)}/${route.topic}`;
  const { to, workspace, source = "" } = route;
  const topic = to === "topics" ? "" : `/${route.topic}`;
  if (typeof workspace === "string") return `/v1/${to}/${segment(workspace)}${topic}`;
  // The watch and the work have the glob in their bodies.
  return `/v1/sources/${segment(source)}/${to}${topic}${to === "watch" || to === "work" ? "" : queryOf(workspace)}`;
}

export function sourcesPath(glob: Glob): string {
  return `/v1/sources${queryOf(glob)}`;
}

function queryOf({ pattern }: Glob): string {
  return `?workspaces=${encodeToken(pattern)}`;
}

function segment(name: string): string {
  // Every URL parser resolves these, however they are encoded. No source serves a workspace of either name.
  if (name === "." || name === "..") throw new RequestFailure("unsent", `no workspace can be named "${name}"`);
  return encodeToken(name).replaceAll("/", "%2F");
}
