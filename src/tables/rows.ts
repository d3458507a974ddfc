// Lays out each topic's records as the rows of a table.
import type { Whole } from "../../api/changes.ts";
import type { Declared } from "../../api/declared.ts";
import { isObjectName } from "../../api/kubernetes.ts";
import { type AnyData, type AnyTopic, type Data, isBuiltIn, type TopicName } from "../../api/topics.ts";
import { headingRow, type Row, type Span, type Style, styled } from "./spans.ts";
import { age, details, readiness, standing } from "./summary.ts";

/** Free text is cut to this many characters; `--json` has all of it. Names are never cut. */
const MAX_TEXT = 60;
const MAX_NAME = 253;

const PHASE_STYLES = new Map<unknown, Style>([
  ...["Published", "Submitted", "Received", "Held"].map((phase) => [phase, "green"] as const),
  ...["Pending", "Requesting", "Releasing"].map((phase) => [phase, "yellow"] as const),
  ["Failed", "red"],
]);

interface Layout<Topic extends AnyTopic> {
  readonly headings: readonly string[];
  /** The first cells, which a gone or truncated record has too. */
  identity(data: Data<Topic>): Span[];
  details(data: Whole<Data<Topic>>): Span[];
}

const LAYOUTS: { readonly [Topic in TopicName]: Layout<Topic> } = {
  events: {
    headings: ["EVENT", "CONTRACT", "PHASE", "CONTRACT-PHASE", "DIRECTION", "TYPE"],
    identity: ({ name, contractName }) => [
      styled("cyan", name),
      cell(contractName, isObjectName(contractName) ? MAX_NAME : MAX_TEXT),
    ],
    details: ({ event: { spec, status }, contractName, contract }) => [
      phase(status?.phase),
      contract || !contractName ? phase(contract?.status?.phase) : styled("yellow", "(not found)"),
      cell(spec?.direction ?? "outbound"),
      cell(spec?.nsid?.replace(/^.*\.events\./s, "") ?? spec?.kind),
    ],
  },
  contracts: {
    headings: ["CONTRACT", "PHASE", "STEP", "OUTCOME", "KIND", "CPUS", "MEMORY"],
    identity: ({ name }) => [styled("cyan", name)],
    details: ({ contract: { spec, status } }) => [
      phase(status?.phase),
      ...cells(status?.contract?.phase, status?.contract?.outcome, spec?.computeKind, spec?.cpus, spec?.mem),
    ],
  },
  workers: {
    headings: ["WORKER", "ID", "POD", "ENDPOINTS", "MODELS", "CHANNELS", "SOURCES"],
    identity: ({ name }) => [styled("cyan", name)],
    details: ({ worker: { id, pod, endpoints, models, eventChannels, eventSources } }) =>
      cells(id, pod, endpoints.length, models.length, eventChannels.length, eventSources.length),
  },
  engines: {
    headings: ["ENGINE", "KIND", "IP", "PORTS", "MOONCAKE"],
    identity: ({ name, kind }) => [styled("cyan", name), kind],
    details: ({ kind, engine }) =>
      kind === "vllm"
        ? cells(
            engine.podIP,
            `zmq=${engine.zmqPort}`,
            engine.mooncake.resolved ? engine.mooncake.transportEndpoint : "(unresolved)",
          )
        : cells(engine.podIP, `http=${engine.httpPort} rpc=${engine.rpcPort}`, `master ${engine.pod}`),
  },
  cache: {
    headings: ["NAME", "KIND", "STATUS"],
    identity: ({ name, kind }) => [styled("cyan", name), kind],
    details: (data) => [cacheSummary(data)],
  },
};

const DECLARED: Layout<Declared> = {
  headings: ["NAME", "READY", "STATUS", "AGE", "DETAILS", "JOINED"],
  identity: ({ name }) => [styled("cyan", name)],
  details: ({ object, joined }) => [
    ...cells(readiness(object), standing(object), age(object), details(object)),
    cell(Object.entries(joined).map(joinedText).join(" "), MAX_NAME),
  ],
};

function layoutOf(topic: string): Layout<AnyTopic> {
  return (isBuiltIn(topic) ? LAYOUTS[topic] : DECLARED) as Layout<AnyTopic>;
}

export function headingsOf(topic: string, withWorkspace: boolean): Row {
  return headingRow([...(withWorkspace ? ["WORKSPACE"] : []), ...layoutOf(topic).headings]);
}

export function rowOf(topic: string, data: AnyData, withWorkspace: boolean): Row {
  const layout = layoutOf(topic);
  const row = [...(withWorkspace ? [data.workspace] : []), ...layout.identity(data)];
  if (data.gone && data.movedTo !== undefined) return [...row, styled("yellow", "moved"), cell(data.movedTo, MAX_NAME)];
  if (data.gone && data.unmatched) return [...row, styled("yellow", "unmatched")];
  if (data.gone) return [...row, styled("red", "gone")];
  return [...row, ...(data.truncated ? [styled("yellow", "truncated")] : layout.details(data))];
}

function joinedText([join, value]: [string, Declared["joined"][string]]): string {
  return `${join}=${
    [value ?? []]
      .flat()
      .map(({ metadata }) => metadata.name)
      .join(",") || "-"
  }`;
}

function cacheSummary(data: Whole<Data<"cache">>): Span {
  switch (data.kind) {
    case "CacheIndex": {
      const { prefixes, replicas, tenants } = data.object.status ?? {};
      return figures({ prefixes: prefixes?.summary?.total, replicas: replicas?.length, tenants: tenants?.length });
    }
    case "CacheBackend": {
      const { prefixCount, t2HitRate } = data.object.status?.indexParticipation ?? {};
      return figures({ prefixes: prefixCount, t2HitRate });
    }
    case "CacheTenant": {
      const { spec, status } = data.object;
      return figures({ entries: status?.indexEntries, quota: spec?.quota?.maxIndexEntries, tenant: spec?.tenantID });
    }
  }
}

function figures(named: Record<string, string | number | undefined>): Span {
  const known = Object.entries(named).filter(([, value]) => value !== undefined);
  return cell(known.map((figure) => figure.join("=")).join(" "));
}

function phase(name: string | undefined): Span {
  const style = PHASE_STYLES.get(name);
  return style && name ? styled(style, name) : cell(name);
}

function cells(...values: (string | number | undefined)[]): Span[] {
  return values.map((value) => cell(value));
}

function cell(value: string | number | undefined, most = MAX_TEXT): Span {
  const text = String(value ?? "");
  if (text === "") return styled("dim", "-");
  return text.length > most ? `${text.slice(0, most - 1).replace(/\p{Surrogate}$/u, "")}…` : text;
}
