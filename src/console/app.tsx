import { useEffect, useMemo, useState } from "react";
import type { SignIn } from "../../api/gateway.ts";
import { LOADING } from "./data/freshness.ts";
import { Gateway, type Identity } from "./data/gateway.ts";
import { storedLogin, storeLogin } from "./data/login.ts";
import { usePolled } from "./data/polled.ts";
import { type Session, SessionContext } from "./data/session.ts";
import { Frame, Shown } from "./frame.tsx";
import { Failsafe } from "./parts/failsafe.tsx";
import { Unknown } from "./parts/notices.tsx";
import { hrefOf, usePlace } from "./place.ts";
import { GroupsView } from "./screens/groups.tsx";
import { Overview } from "./screens/overview/overview.tsx";
import { SignInForm } from "./screens/sign-in.tsx";
import { WorkspaceView } from "./screens/workspace/workspace.tsx";

/** How soon the console learns of a new source, and of a token that has been revoked. */
const CALLER_MS = 4_000;

const VIEWS = { overview: Overview, workspace: WorkspaceView, groups: GroupsView };

type Access = { readonly gateway: Gateway } | { readonly signIn: SignIn; readonly hasLapsed: boolean };

/** Nothing that was read under one login outlives it, since all of that is held by the views. */
export function App() {
  const [access, setAccess] = useState<Access>(() => ({ gateway: new Gateway(storedLogin()) }));
  useEffect(() => storeLogin("gateway" in access ? access.gateway.login : undefined), [access]);
  if ("gateway" in access) return <Admitted gateway={access.gateway} onOut={setAccess} />;
  return (
    <Frame>
      <SignInForm {...access} onIn={(gateway) => setAccess({ gateway })} />
    </Frame>
  );
}

function Admitted({ gateway, onOut }: { gateway: Gateway; onOut(access: Access): void }) {
  const identify = useMemo(
    () => async (signal: AbortSignal, last: Identity | undefined) => {
      const identity = await gateway.identify(signal);
      if (identity.type === "unknown") onOut({ signIn: identity.signIn, hasLapsed: gateway.login !== undefined });
      if (identity.type === "unknown" || last?.type !== "known") return identity;
      // While the gateway cannot reach NATS it names no sources, and the last that were known stay.
      return { ...identity, caller: { ...last.caller, ...identity.caller } };
    },
    [gateway, onOut],
  );
  const { value: identity, freshness } = usePolled(identify, CALLER_MS);
  const session = useMemo((): Session | undefined => {
    const outage = freshness.type === "stale" ? freshness : undefined;
    return identity?.type === "known" ? { gateway, ...identity, outage } : undefined;
  }, [gateway, identity, freshness]);
  const place = usePlace();

  if (!session) {
    const shown = freshness.type === "stale" ? freshness : LOADING;
    return (
      <Frame>
        <Shown title="Connecting" freshness={shown} />
        <Unknown what="The gateway's answer" freshness={shown} />
      </Frame>
    );
  }
  const { caller } = session;
  const named = (["overview", "workspace", "groups"] as const).find((name) => name === place.view);
  const view = named ?? (caller.overview && !place.workspace ? "overview" : "workspace");
  const View = VIEWS[view];
  const signOut = (): void => onOut({ signIn: caller, hasLapsed: false });
  return (
    <SessionContext value={session}>
      <Frame account={{ caller, view, signOut }}>
        <Failsafe place={hrefOf(place)}>
          <View />
        </Failsafe>
      </Frame>
    </SessionContext>
  );
}
