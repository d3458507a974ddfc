import { createContext, use } from "react";
import type { CallerReply } from "../../../api/gateway.ts";
import type { Feed } from "../../../internal/runtime/feed.ts";
import type { Stale } from "./freshness.ts";
import type { Gateway } from "./gateway.ts";

/** What every view has of a caller that the gateway has let in. */
export interface Session {
  readonly gateway: Gateway;
  readonly feed: Feed;
  readonly caller: CallerReply;
  /** Set while the gateway does not say who the caller is. */
  readonly outage: Stale | undefined;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  const session = use(SessionContext);
  if (!session) throw new TypeError("a view was drawn before the caller was known");
  return session;
}
