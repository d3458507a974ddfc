import { ApiError } from "../api-error.ts";

const MAX_REDIRECTS = 10;
const KEEP_THE_METHOD = [307, 308];
const TURN_INTO_GET = [301, 302, 303];

/** The parts of a request that a redirect depends on. */
export interface Route {
  /** The server's scheme, host and port. */
  readonly origin: string;
  /** Includes the query. It is sent as it is, and never normalised. */
  readonly path: string;
  readonly method: string;
  /** How many redirects led to this request. */
  readonly redirects?: number;
}

/**
 * Returns the request that a redirect asks for, or undefined if the reply is no redirect. The credentials go with that
 * request, so this throws if it leaves the host or goes from HTTPS to HTTP. As in Go, the port may change.
 */
export function redirected<Request extends Route>(
  request: Request,
  status: number,
  location?: string,
): Request | undefined {
  const { origin, path, method, redirects = 0 } = request;
  if (![...KEEP_THE_METHOD, ...TURN_INTO_GET].includes(status)) return undefined;
  const from = new URL(origin + path);
  if (!location || !URL.canParse(location, from.href)) return undefined;
  const to = new URL(location, from);
  // The message leaves out the query, since the query of a sign-in page may hold a secret.
  const refuse = (why: string, remedy: string) =>
    new ApiError(`${origin} redirects to ${to.protocol}//${to.host.slice(0, 300)}, ${why}`, { status, remedy });
  if (to.hostname !== from.hostname || (to.protocol !== "https:" && to.protocol !== from.protocol)) {
    throw refuse(
      "where the credentials are not sent",
      "if that is the API server, make it the kubeconfig's server; if it is a sign-in page, renew the credentials",
    );
  }
  if (method !== "GET" && TURN_INTO_GET.includes(status)) {
    throw refuse(`and its ${status} would turn a write into a read`, "make that the kubeconfig's server");
  }
  if (redirects === MAX_REDIRECTS) throw refuse("again and again", "check the server's address, and any proxy there");
  return { ...request, origin: to.origin, path: to.pathname + to.search, redirects: redirects + 1 };
}
