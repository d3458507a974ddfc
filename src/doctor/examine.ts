import { messageOf } from "../../api/errors.ts";
import { natsProblem } from "../../internal/nats/connection/link.ts";
import { Telemetry } from "../../internal/runtime/telemetry.ts";
import { checkSnapshotUrls } from "../../internal/topics/cache/options.ts";
import { declaredProjections } from "../../internal/topics/declared/projection.ts";
import { type OpenedSource, openSourcesWithClients, UNREACHED_WARNING, unreachedSources } from "../server/sources.ts";
import { idleOptions } from "../settings/idle-options.ts";
import type { BusOptions } from "../settings/options.ts";
import { examineCluster } from "./cluster.ts";
import { examineContractFields } from "./contract-fields.ts";
import { examineDeclared } from "./declared.ts";
import { type Finding, Findings } from "./findings.ts";
import { examineKcp } from "./kcp.ts";
import { type ExaminedSource, examineNats } from "./nats.ts";
import { needsOf } from "./needs.ts";

/** Checks all that a bus with these options would need, and changes nothing. */
export async function examine(options: BusOptions): Promise<Finding[]> {
  const settings = new Findings("settings", messageOf);
  const opened = (await settings.attempt("kubeconfig", () => openSourcesWithClients(options, new Telemetry()))) ?? [];
  const sources = opened.map(({ source }) => source);
  for (const warning of idleOptions(options)) settings.add("warning", "no effect", warning);
  for (const name of unreachedSources(opened, options))
    settings.add("warning", "scope", `${name}: ${UNREACHED_WARNING}`);
  try {
    if (sources.length > 0) {
      await settings.check("kubeconfig", () => {
        checkSnapshotUrls(options, sources);
        return `names ${sources.map(({ name }) => name).join(", ")}`;
      });
    }
    const examined = await Promise.all(opened.map((each) => examineSource(each, options)));
    const nats = new Findings("NATS", natsProblem);
    await examineNats(options, examined, nats);
    return [...settings.all, ...examined.flatMap(({ findings }) => findings), ...nats.all];
  } finally {
    for (const source of sources) source.close();
  }
}

async function examineSource(opened: OpenedSource, options: BusOptions): Promise<ExaminedSource> {
  const { source, client, kcpExport, namespaces } = opened;
  const { name, claim } = source;
  const findings = new Findings(`source ${name}`, messageOf);
  const needs = await findings.attempt("topics", () => needsOf(options, name));
  const isReached = await findings.check("API server", async () => {
    await client.request("/api");
    return client.server;
  });
  if (!needs || !isReached) return { name, claim, cluster: undefined, findings: findings.all };

  if (kcpExport === undefined) {
    await examineCluster(client, namespaces?.length ? namespaces : undefined, needs, findings);
    await examineDeclared(opened, declaredProjections(options), findings);
  } else await examineKcp(opened, kcpExport, needs, findings);
  await examineContractFields(client, options.contractFields, findings);
  const cluster = await source.identify(new AbortController().signal).catch(() => undefined);
  return { name, claim, cluster, findings: findings.all };
}
