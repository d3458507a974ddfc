import { type SubmitEvent, useState } from "react";
import { messageOf } from "../../../api/errors.ts";
import type { SignIn } from "../../../api/gateway.ts";
import { tokenRule } from "../../../internal/remote/http/token.ts";
import { Gateway } from "../data/gateway.ts";
import { Shown } from "../frame.tsx";
import { Icon } from "../parts/icon.tsx";
import { Prose } from "../parts/text.tsx";

interface Props {
  readonly signIn: SignIn;
  /** The gateway has stopped accepting the token that this tab had. */
  readonly hasLapsed: boolean;
  onIn(gateway: Gateway): void;
}

export function SignInForm({ signIn: { auth, needsCluster }, hasLapsed, onIn }: Props) {
  const [problem, setProblem] = useState(hasLapsed ? "The gateway no longer accepts your token." : undefined);
  const [isBusy, setBusy] = useState(false);

  const submit = async (event: SubmitEvent<HTMLFormElement>): Promise<void> => {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    const [token = "", cluster] = ["token", "cluster"].map((name) => String(form.get(name) ?? "").trim());
    const bare = token.replace(/^bearer\s+/i, "");
    if (!tokenRule.safeParse(bare).success) return setProblem("A token is ASCII text, with no space in it.");
    const gateway = new Gateway({ token: bare, cluster });
    setProblem(undefined);
    setBusy(true);
    try {
      if ((await gateway.identify()).type === "known") onIn(gateway);
      else setProblem(`The gateway does not accept this token${needsCluster ? " for that cluster" : ""}.`);
    } catch (error) {
      setProblem(messageOf(error));
    } finally {
      setBusy(false);
    }
  };

  return (
    <div className="page">
      <Shown title="Sign in" />
      <form className="card sign-in" method="post" onSubmit={submit}>
        <Icon name="lock" />
        <h2>Sign in</h2>
        <p className="dim">
          {auth === "kubernetes" ? (
            <Prose text="Your cluster's RBAC decides what you see. `kubectl create token` makes a token; ask the operator for its audience." />
          ) : (
            "Use a token from this gateway's operator. You will see the workspaces that it may read."
          )}
        </p>
        {needsCluster && (
          <label>
            Cluster or kcp workspace
            <input name="cluster" required spellCheck={false} autoCapitalize="none" />
          </label>
        )}
        <label>
          Token
          <input name="token" type="password" required autoComplete="off" />
        </label>
        {!isSecureContext && <p className="yellow">This page is not on HTTPS, so the token travels unencrypted.</p>}
        {problem && (
          <p className="red" role="alert">
            <Prose text={problem} />
          </p>
        )}
        <button type="submit" className="primary" disabled={isBusy}>
          {isBusy ? "Signing in…" : "Sign in"}
        </button>
        <p className="dim small">The token stays in this tab, until you close it or sign out.</p>
      </form>
    </div>
  );
}
