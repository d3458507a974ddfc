import type { TopicName } from "../../api/topics.ts";
import type { Campaign } from "../../internal/nats/election/campaign.ts";
import type { TopicStanding } from "../../internal/nats/publish/term.ts";
import type { ServedSource } from "../../internal/runtime/served-source.ts";
import type { SourceReadiness, TopicReadiness } from "./readiness.ts";

type Standing = Pick<SourceReadiness, "role" | "detail" | "topics"> & Partial<Pick<SourceReadiness, "problems">>;

export function localStanding(served: ServedSource): Standing {
  return leading(served, (topic, workspace) => {
    const health = served.states?.get(topic)?.health(workspace);
    return health?.ready ? { state: "synced" } : { state: health?.reason ?? "starting", detail: health?.detail };
  });
}

function leading(served: ServedSource, standing: (topic: TopicName, workspace?: string) => TopicStanding): Standing {
  const topics = served.projections.map(({ topic }): TopicReadiness => {
    const whole = standing(topic);
    const workspaces =
      whole.state === "synced" || whole.state === "starting"
        ? []
        : [...(served.states?.get(topic)?.workspaces() ?? [])];
    const isPartly = workspaces.some(({ name }) => standing(topic, name).state === "synced");
    return { topic, ...whole, ...(isPartly && { partly: true }) };
  });
  return { role: "leader", topics };
}

export function campaignStanding(served: ServedSource, campaign: Campaign | undefined): Standing {
  const role = campaign?.role ?? { role: "candidate" };
  switch (role.role) {
    case "leader":
      return {
        ...leading(served, (topic, workspace) => role.term.standing(topic, workspace)),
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
