import { splitDeclared } from "../../api/topics.ts";
import type { Campaign } from "../../internal/nats/election/campaign.ts";
import type { Term, TopicStatus } from "../../internal/nats/publish/term.ts";
import type { ServedSource } from "../../internal/runtime/served-source.ts";
import type { SourceReadiness, TopicReadiness } from "./readiness.ts";

type Readiness = Pick<SourceReadiness, "role" | "detail" | "topics" | "declared"> &
  Partial<Pick<SourceReadiness, "problems">>;

export function localReadiness(served: ServedSource): Readiness {
  return leading(served, (topic, workspace) => {
    const health = served.states?.get(topic)?.health(workspace);
    return health?.ready ? { state: "synced" } : { state: health?.reason ?? "starting", detail: health?.detail };
  });
}

function leading(served: ServedSource, status: (topic: string, workspace?: string) => TopicStatus): Readiness {
  const topics = served.topics.map((topic): TopicReadiness<string> => {
    const whole = status(topic);
    const workspaces =
      whole.state === "synced" || whole.state === "starting"
        ? []
        : [...(served.states?.get(topic)?.workspaces() ?? [])];
    const isPartly = workspaces.some(({ name }) => status(topic, name).state === "synced");
    return { topic, ...whole, ...(isPartly && { partly: true }) };
  });
  return { role: "leader", ...splitDeclared(topics) };
}

export function campaignReadiness(served: ServedSource, campaign: Campaign<Term> | undefined): Readiness {
  const role = campaign?.role ?? { role: "candidate" };
  switch (role.role) {
    case "leader":
      return {
        ...leading(served, (topic, workspace) => role.term.status(topic, workspace)),
        problems: role.term.problems,
      };
    case "standby":
      return { role: "standby", topics: [] };
    case "refused":
      return { role: "refused", detail: role.error.message, topics: [] };
    case "candidate":
      return { role: "candidate", detail: campaign?.problem, topics: [] };
  }
}
