// What is in sight in every view: the way to the others, and whether this one is current.
import { createContext, type ReactNode, use, useEffect, useLayoutEffect, useState } from "react";
import type { CallerReply } from "../../api/gateway.ts";
import { printable } from "../tables/words.ts";
import { causeOf, type Freshness } from "./data/freshness.ts";
import { Icon } from "./parts/icon.tsx";
import { Link } from "./parts/link.tsx";
import { Prose } from "./parts/text.tsx";
import { ThemeButton } from "./parts/theme-button.tsx";
import { usePlace } from "./place.ts";

interface Account {
  readonly caller: CallerReply;
  readonly view: string;
  signOut(): void;
}

const TellFreshness = createContext<(freshness: Freshness | undefined) => void>(() => {});

export function Frame({ account, children }: { account?: Account; children: ReactNode }) {
  const [freshness, setFreshness] = useState<Freshness>();
  return (
    <TellFreshness value={setFreshness}>
      <header className="top">
        <span className="brand">
          <Icon name="bus" />
          <span>contractbus</span>
        </span>
        {account && <Views {...account} />}
        <div className="top-end">
          <div role="status" aria-label="State">
            {freshness && <Pill freshness={freshness} />}
          </div>
          <ThemeButton />
          {account?.caller.name !== undefined && (
            <button type="button" className="quiet" title="Sign out" onClick={account.signOut}>
              <span className="unseen">Sign out </span>
              <span className="caller">{printable(account.caller.name)}</span>
              <Icon name="leave" />
            </button>
          )}
        </div>
      </header>
      <main>
        {freshness?.type === "stale" && (
          <p className="banner" role="alert">
            <Icon name="warning" />
            <span>
              <strong>Stale ({freshness.reason}).</strong> <Prose text={causeOf(freshness)} />
            </span>
          </p>
        )}
        {children}
      </main>
    </TellFreshness>
  );
}

/** Each view has one, which gives the frame its state and the tab its title. */
export function Shown({ title, freshness }: { title: string; freshness?: Freshness }) {
  const tell = use(TellFreshness);
  const told = JSON.stringify(freshness);
  useLayoutEffect(() => {
    tell(told && JSON.parse(told));
    return () => tell(undefined);
  }, [tell, told]);
  const full = `${freshness?.type === "stale" ? "stale · " : ""}${printable(title)} · contractbus`;
  useEffect(() => {
    document.title = full;
  }, [full]);
  return <h1 className="unseen">{printable(title)}</h1>;
}

function Views({ caller, view }: Account) {
  const { workspace, topic } = usePlace();
  const titles = [...(caller.overview ? ["Overview"] : []), "Workspace", "Groups"];
  return (
    <nav aria-label="Views" className="tabs views">
      {titles.map((title) => (
        <Link key={title} to={{ view: title.toLowerCase(), workspace, topic }} isCurrent={view === title.toLowerCase()}>
          {title}
        </Link>
      ))}
    </nav>
  );
}

function Pill({ freshness }: { freshness: Freshness }) {
  if (freshness.type === "synced") return <span className="pill dot green">synced</span>;
  if (freshness.type === "replaying") return <span className="pill dot dim busy">loading</span>;
  return (
    <span className="pill dot yellow">
      stale<span className="reason">: {freshness.reason}</span>
    </span>
  );
}
