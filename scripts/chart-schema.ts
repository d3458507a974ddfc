// The schema of the chart's values. It follows the settings, so that a new setting needs no change to the chart.
// The templates refuse a required value that is empty, since they can say why it is needed.
import { z } from "zod";
import { BUS_NAME } from "../api/subjects.ts";
import { BUILT_IN_TOPICS, TOPIC_NAME } from "../api/topics.ts";
import { mapping } from "../internal/input/option-rules.ts";
import { BUILT_IN_KINDS } from "../internal/kinds/kind-name.ts";
import { GATEWAY_OPTIONS } from "../src/settings/gateway-options.ts";
import { NATS_SETTINGS, SETTINGS } from "../src/settings/schema.ts";
import { MIB } from "../src/settings/sizes.ts";

/** These settings have chart values of their own, since they are secret or RBAC, a mount or a probe depends on them. */
const SET_BY_THE_CHART: readonly string[] = [
  ...Object.keys(NATS_SETTINGS),
  ...["kubeconfig", "context", "allContexts", "kcpExport", "sources", "clusterName", "namespaces"],
  ...["kind", "declare", "topics", "allowWrites", "workersMode", "streamReplicas", "streamMaxBytes"],
  ...["cacheSnapshotUrl", "cacheTokenFile", "http"],
  ...["gateway", "auth", "tokens", "tokenAudience", "httpsCert", "httpsKey"],
];

const text = z.string();
const name = text.min(1);
const toggle = z.boolean();
const labels = z.record(text, text);
/** A part of a Kubernetes object, which the API server checks. */
const part = z.looseObject({});
const parts = z.array(part);
const loginMethod = z.enum(["creds", "nkey", "token", "password"]);
const namespaces = z.array(text.regex(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/)).meta({ uniqueItems: true });

const fields = z.array(name);
const join = z
  .strictObject({ from: z.union([name, z.array(name)]), name, ref: name, owner: toggle, fields, optional: toggle })
  .partial()
  .required({ from: true });
const topic = z
  .strictObject({ from: name, labels: name, where: name, fields, join: z.record(text, join) })
  .partial()
  .required({ from: true });

function otherSettings(keys: readonly string[]) {
  const value = z.union([text, z.number(), toggle, z.array(text)]);
  return mapping(Object.fromEntries(keys.filter((key) => !SET_BY_THE_CHART.includes(key)).map((key) => [key, value])));
}

const inboxPrefix = text.regex(/^(_INBOX(\.[^\s.*>]+)*)?$/);
const login = mapping({ secretName: text, method: z.union([loginMethod, z.array(loginMethod).min(1)]) });

/** The bus and the gateway each have their own. */
const ofPods = {
  replicas: z.int32().min(0),
  resources: part,
  serviceAccount: mapping({ create: toggle, name: text, annotations: labels }),
  podLabels: labels,
  podAnnotations: labels,
  affinity: part,
  topologySpreadConstraints: parts,
  extraEnv: parts,
  extraVolumes: parts,
  extraVolumeMounts: parts,
};

const gateway = mapping({
  enabled: toggle,
  auth: GATEWAY_OPTIONS.auth.rule,
  tokenAudience: text,
  tokensSecretName: text,
  tlsSecretName: text,
  aggregateToAdmin: toggle,
  nats: mapping({ inboxPrefix, login, tls: mapping({ clientSecretName: text }) }),
  settings: otherSettings([...Object.keys(GATEWAY_OPTIONS), "logLevel", "logFormat"]),
  service: mapping({
    type: z.enum(["ClusterIP", "NodePort", "LoadBalancer"]),
    port: z.int().min(1).max(65_535),
    annotations: labels,
  }),
  ingress: mapping({ enabled: toggle, host: text, className: text, tlsSecretName: text, annotations: labels }),
  ...ofPods,
});

// Every key of a `mapping` is optional, as it must be, since Helm drops a key that is set to null.
const values = mapping({
  image: mapping({
    repository: text,
    tag: text,
    digest: text.regex(/^(sha256:[0-9a-f]{64})?$/),
    pullPolicy: z.enum(["Always", "IfNotPresent", "Never"]),
  }),
  imagePullSecrets: z.array(z.strictObject({ name })),
  clusterName: text.max(253).regex(/^[^*]*$/),
  serveOwnCluster: toggle,
  sources: z.array(
    z
      .strictObject({
        secretName: name,
        gatewaySecretName: name,
        context: name,
        alias: name,
        kcpExport: name,
        namespaces,
      })
      .partial()
      .required({ secretName: true }),
  ),
  kinds: z.array(name),
  declare: z.record(text.regex(TOPIC_NAME), topic),
  topics: z.array(z.enum(BUILT_IN_TOPICS)),
  allowWrites: toggle,
  workersMode: z.enum(["pod", "container"]),
  namespaces,
  // Neither kind of URL may hold a password, which would land in a ConfigMap.
  cachePoller: mapping({ snapshotUrl: text.regex(/^(https?:\/\/[^@/]+(\/.*)?)?$/), tokenAudience: name }),
  nats: mapping({
    servers: z.array(text.regex(/^[^@]+$/)),
    bus: text.regex(BUS_NAME),
    inboxPrefix,
    streamReplicas: z.int().min(1).max(5),
    streamMaxBytes: z.union([text.regex(/^([\d.]+ ?[A-Za-z]*)?$/), z.int().min(MIB)]),
    jsDomain: text.regex(/^[^\s.*>]*$/),
    tlsFirst: toggle,
    login,
    tls: mapping({ required: toggle, caSecretName: text, clientSecretName: text }),
  }),
  settings: otherSettings(Object.keys(SETTINGS).filter((key) => !(key in GATEWAY_OPTIONS))),
  gateway,
  ...ofPods,
  rbac: mapping({ create: toggle, clusterIdentity: toggle }),
  podDisruptionBudget: mapping({ enabled: toggle }),
  serviceMonitor: mapping({ enabled: toggle, interval: text.regex(/^(\d+[smh])+$/), labels }),
  prometheusRule: mapping({ enabled: toggle, labels }),
  dashboard: mapping({ enabled: toggle, labels }),
  networkPolicy: mapping({ enabled: toggle, metricsFrom: parts, gatewayFrom: parts, egress: parts }),
  podSecurityContext: part,
  priorityClassName: text,
  nodeSelector: labels,
  tolerations: parts,
  fullnameOverride: text,
  // Helm adds this where the chart is a dependency of another chart.
  global: part,
});

export function chartSchema(): object {
  return z.toJSONSchema(values, { target: "draft-7" });
}

/** For the chart's RBAC: the kinds of Kubernetes that each lower-case name can mean, the likeliest first. */
export function kindsByName(): object {
  const kinds: Record<string, object[]> = {};
  for (const { group, plural, kind, aliases, isNamespaced } of BUILT_IN_KINDS) {
    for (const each of new Set([kind.toLowerCase(), plural, ...aliases]))
      kinds[each] = [...(kinds[each] ?? []), { group, plural, isClusterScoped: !isNamespaced }];
  }
  return kinds;
}
