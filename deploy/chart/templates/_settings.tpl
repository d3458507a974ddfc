{{/* The part of the settings file that `contractbus serve` reads again when it changes. */}}
{{- define "contractbus.declared" -}}
{{- with .Values.kinds }}
kind: {{ toJson . }}
{{- end }}
{{- with .Values.declare }}
{{ dict "declare" . | toYaml }}
{{- end }}
{{- end -}}

{{/* The rest of that file, or the gateway's file. A change of it restarts the pods. */}}
{{- define "contractbus.settings" -}}
{{- include (ternary "contractbus.busSettings" "contractbus.gatewaySettings" (empty .IsGateway)) . -}}
{{- end -}}

{{/* It holds no secret. */}}
{{- define "contractbus.busSettings" -}}
{{- $nats := .Values.nats -}}
{{- if not $nats.servers }}{{ fail "nats.servers is required, such as {nats://nats.nats:4222}" }}{{ end -}}
http: ":9464"
{{- with include "contractbus.topics" . | fromJsonArray }}
topics: {{ toJson . }}
{{- end }}
allowWrites: {{ .Values.allowWrites }}
workersMode: {{ .Values.workersMode }}

{{- if .Values.serveOwnCluster }}
clusterName: {{ required "clusterName is required: it begins the name of each workspace, such as eu-1" .Values.clusterName | quote }}
{{- with .Values.namespaces }}
namespaces: {{ toJson . }}
{{- end }}
{{- with .Values.cachePoller.snapshotUrl }}
cacheSnapshotUrl: {{ printf "%s=%s" $.Values.clusterName . | list | toJson }}
cacheTokenFile: /etc/contractbus/cache/token
{{- end }}
{{- else if not .Values.sources }}
{{- fail "sources is required when serveOwnCluster is false" }}
{{- else if or .Values.namespaces .Values.cachePoller.snapshotUrl }}
{{- fail "namespaces and cachePoller apply to this cluster, and serveOwnCluster is false" }}
{{- end }}
streamReplicas: {{ $nats.streamReplicas }}
{{- with $nats.streamMaxBytes }}
streamMaxBytes: {{ toJson . }}
{{- end }}
{{- include "contractbus.sharedSettings" . }}
{{- end -}}

{{/* What the settings of the bus and of the gateway have in common. */}}
{{- define "contractbus.sharedSettings" -}}
{{- $nats := .Values.nats -}}
{{- with .Values.sources }}
sources:
{{- range $index, $source := . }}
  - {{ set (omit $source "secretName" "gatewaySecretName") "kubeconfig" (printf "/etc/contractbus/source-%d/kubeconfig" $index) | toJson }}
{{- end }}
{{- end }}
nats: {{ toJson $nats.servers }}
bus: {{ quote $nats.bus }}
inboxPrefix: {{ $nats.inboxPrefix | default (printf "_INBOX.%s.bus" $nats.bus) | quote }}
{{- range $key := list "jsDomain" "tlsFirst" }}
{{- with get $nats $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- with (include "contractbus.login" . | fromYaml).file }}
{{ . }}: /etc/contractbus/nats-login/{{ . }}
{{- end }}
{{- if $nats.tls.required }}
tls: true
{{- end }}
{{- if $nats.tls.caSecretName }}
tlsCa: /etc/contractbus/nats-ca/ca.crt
{{- end }}
{{- if $nats.tls.clientSecretName }}
tlsCert: /etc/contractbus/nats-client/tls.crt
tlsKey: /etc/contractbus/nats-client/tls.key
{{- end }}
{{- with .Values.settings }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* The keys of the login's Secret: the one that is mounted as a `file`, and those that become `variables`. */}}
{{- define "contractbus.login" -}}
{{- $login := .Values.nats.login -}}
{{- if $login.secretName -}}
{{- $methods := ternary $login.method (list $login.method) (kindIs "slice" $login.method) -}}
{{- $files := without $methods "token" "password" -}}
{{- $secrets := without $methods "creds" "nkey" -}}
{{- if or (gt (len $files) 1) (gt (len $secrets) 1) }}
{{- fail "nats.login.method can list only one of creds and nkey, and one of token and password" }}
{{- end }}
file: {{ first $files | toJson }}
variables: {{ ternary (list "user" "password") $secrets (has "password" $secrets) | toJson }}
{{- end -}}
{{- end -}}

{{/* The source of each volume, by the name of its folder in /etc/contractbus. */}}
{{- define "contractbus.volumes" -}}
{{- $nats := .Values.nats -}}
settings:
  configMap: { name: {{ include "contractbus.fullname" . | quote }} }
{{- with (include "contractbus.login" . | fromYaml).file }}
nats-login: {{ include "contractbus.secretVolume" (list $nats.login.secretName .) }}
{{- end }}
{{- with $nats.tls.caSecretName }}
nats-ca: {{ include "contractbus.secretVolume" (list . "ca.crt") }}
{{- end }}
{{- with $nats.tls.clientSecretName }}
nats-client: {{ include "contractbus.secretVolume" (list . "tls.crt" "tls.key") }}
{{- end }}
{{- range $index, $source := .Values.sources }}
source-{{ $index }}: {{ include "contractbus.secretVolume" (list $source.secretName "kubeconfig") }}
{{- end }}
{{- if .IsGateway }}
{{- with .Values.gateway.tokensSecretName }}
tokens: {{ include "contractbus.secretVolume" (list . "tokens.yaml") }}
{{- end }}
{{- with .Values.gateway.tlsSecretName }}
https: {{ include "contractbus.secretVolume" (list . "tls.crt" "tls.key") }}
{{- end }}
{{- end }}
{{- if .Values.cachePoller.snapshotUrl }}
cache:
  projected:
    sources:
      - serviceAccountToken: { path: token, audience: {{ quote .Values.cachePoller.tokenAudience }} }
{{- end }}
{{- end -}}

{{/* Takes a Secret's name and then keys. Only those are mounted, so a CA's Secret does not bring its private key. */}}
{{- define "contractbus.secretVolume" -}}
{{- $items := list -}}
{{- range rest . }}{{ $items = append $items (dict "key" . "path" .) }}{{ end -}}
{{- dict "secret" (dict "secretName" (first .) "items" $items) | toJson -}}
{{- end -}}
