// What stands in the place of content that is loading, unknown or empty.
import type { ReactNode } from "react";
import type { Freshness } from "../data/freshness.ts";
import { Icon, type IconName } from "./icon.tsx";

export function Notice({ icon, title, children }: { icon: IconName; title: string; children?: ReactNode }) {
  return (
    <div className={`notice notice-${icon}`}>
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

/** For content that has not come. It must never look like content that is empty. The frame gives the cause. */
export function Unknown({ what, freshness }: { what: string; freshness: Freshness }) {
  if (freshness.type !== "stale") return <Notice icon="busy" title="Loading…" />;
  if (freshness.reason === "forbidden" && freshness.detail) {
    return (
      <Notice icon="lock" title="Not permitted">
        <p>{what} cannot be shown to this caller.</p>
      </Notice>
    );
  }
  return (
    <Notice icon="warning" title="Not known">
      <p>{what} cannot be read now. The console keeps asking.</p>
    </Notice>
  );
}
