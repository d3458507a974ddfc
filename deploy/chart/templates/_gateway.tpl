{{/*
Takes the root and a template's name, and renders that template for the gateway, if it is on. The template sees the
gateway's own values in place of the bus's, and `.IsGateway`.
*/}}
{{- define "contractbus.forGateway" -}}
{{- $root := first . -}}
{{- /* After `helm upgrade --reuse-values` from a chart without the gateway, none of its defaults is there. */ -}}
{{- $gateway := $root.Values.gateway | default dict -}}
{{- if $gateway.enabled -}}
{{- if not (and $gateway.auth $gateway.nats $gateway.serviceAccount $gateway.service $gateway.ingress) }}
{{- fail "the gateway's defaults are missing: upgrade with --reset-then-reuse-values, in place of --reuse-values" }}
{{- end -}}
{{- $values := deepCopy $root.Values -}}
{{- range $key := list "replicas" "resources" "serviceAccount" "settings" "podLabels" "podAnnotations" "affinity" "topologySpreadConstraints" "extraEnv" "extraVolumes" "extraVolumeMounts" }}
{{- $_ := set $values $key (get $gateway $key | default dict) }}
{{- end -}}
{{- $_ := set $values "replicas" $gateway.replicas -}}
{{- $_ = set $values "fullnameOverride" (printf "%s-gateway" (include "contractbus.fullname" $root | trunc 47 | trimSuffix "-")) -}}
{{- $_ = set $values "cachePoller" dict -}}

{{- $nats := $values.nats -}}
{{- if and (or $nats.login.secretName $nats.tls.clientSecretName) (not (or $gateway.nats.login.secretName $gateway.nats.tls.clientSecretName)) }}
{{- fail "gateway.nats.login.secretName is required: the gateway logs in to NATS as a user of its own" }}
{{- end -}}
{{- $_ = set $nats "login" $gateway.nats.login -}}
{{- $_ = set $nats.tls "clientSecretName" $gateway.nats.tls.clientSecretName -}}
{{- $_ = set $nats "inboxPrefix" ($gateway.nats.inboxPrefix | default (printf "_INBOX.%s.operator" $nats.bus)) -}}

{{- $reviews := eq $gateway.auth "kubernetes" -}}
{{- $sources := list -}}
{{- range $index, $source := ternary $values.sources list $reviews }}
{{- $secretName := required (printf "sources[%d].gatewaySecretName is required: its kubeconfig lets the gateway review that source's tokens" $index) $source.gatewaySecretName }}
{{- $sources = append $sources (set $source "secretName" $secretName) }}
{{- end -}}
{{- $_ = set $values "sources" $sources -}}
{{- $_ = set $values "serveOwnCluster" (and $reviews $values.serveOwnCluster) -}}
{{- include (last .) (dict "Values" $values "Release" $root.Release "Chart" $root.Chart "IsGateway" true) -}}
{{- end -}}
{{- end -}}

{{/* Takes the same, and renders the template once for the bus and once for the gateway. */}}
{{- define "contractbus.forBoth" -}}
{{ include (last .) (first .) }}
---
{{ include "contractbus.forGateway" . }}
{{- end -}}

{{/* The gateway's settings file. It holds no secret. */}}
{{- define "contractbus.gatewaySettings" -}}
{{- $gateway := .Values.gateway -}}
http: ":9464"
listen: ":8080"
auth: {{ $gateway.auth }}
{{- if ne (eq $gateway.auth "tokens") (not (empty $gateway.tokensSecretName)) }}
{{- fail "gateway.tokensSecretName and gateway.auth: tokens go together" }}
{{- else if $gateway.tokensSecretName }}
tokens: /etc/contractbus/tokens/tokens.yaml
{{- end }}
{{- with $gateway.tokenAudience }}
{{- if ne $gateway.auth "kubernetes" }}{{ fail "gateway.tokenAudience needs gateway.auth: kubernetes" }}{{ end }}
tokenAudience: {{ quote . }}
{{- end }}
{{- if $gateway.tlsSecretName }}
httpsCert: /etc/contractbus/https/tls.crt
httpsKey: /etc/contractbus/https/tls.key
{{- end }}
{{- if .Values.serveOwnCluster }}
clusterName: {{ quote .Values.clusterName }}
{{- end }}
{{- include "contractbus.sharedSettings" . }}
{{- end -}}

{{- define "contractbus.gatewayRoles" -}}
{{- if and .Values.rbac.create .Values.serveOwnCluster }}
{{- include "contractbus.grant" (dict "root" . "rules" `
- { apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create] }
- { apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create] }`) }}

{{- /* For callers. Nobody is bound to them. */}}
{{- $read := dict "resources" (list "*") "verbs" (list "get" "list" "watch") }}
{{- $work := dict "resources" (list "*") "verbs" (list "work") }}
{{- $write := dict "resources" (list "events") "verbs" (list "create" "update" "delete") }}
{{- $status := dict "resources" (list "events/status") "verbs" (list "update") }}
{{- range $name, $rules := dict "read" (list $read) "work" (list $read $work) "write" (list $write $status) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ printf "%s-%s" (include "contractbus.roleName" $) $name | quote }}
  labels:
    {{- include "contractbus.labels" $ | nindent 4 }}
    {{- if $.Values.gateway.aggregateToAdmin }}
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
    {{- end }}
rules:
  {{- range $rules }}
  - {{ merge (dict "apiGroups" (list "contractbus")) . | toJson }}
  {{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "contractbus.gatewayNotes" }}
{{- $gateway := .Values.gateway }}

The gateway answers at {{ ternary "http" "https" (empty $gateway.tlsSecretName) }}://{{ include "contractbus.fullname" . }}.{{ .Release.Namespace }}.svc:{{ $gateway.service.port }}.
{{- if eq $gateway.auth "none" }}
It asks for no token, so whoever can reach it can read every workspace.
{{- else if not $gateway.tlsSecretName }}
Without gateway.tlsSecretName, callers' tokens reach its pods unencrypted.
{{- end }}
{{- if and .Values.rbac.create .Values.serveOwnCluster }}
Let a caller read one namespace:

  kubectl --namespace NAMESPACE create rolebinding contractbus-read --clusterrole {{ include "contractbus.roleName" . }}-read --user USER
{{- end }}
{{- end }}
