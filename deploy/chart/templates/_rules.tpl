{{/* What the topics, the writes and the cache poller need. A CacheIndex is cluster-scoped, so no Role can grant it. */}}
{{- define "contractbus.rules" -}}
{{- $topics := include "contractbus.topics" . | fromJsonArray -}}
{{- $workers := has "workers" $topics -}}
{{- $polls := .Values.cachePoller.snapshotUrl -}}
{{- $wholeCluster := not .Values.namespaces -}}
{{- if has "events" $topics }}
- { apiGroups: [socialweb.computer], resources: [contractevents], verbs: [list, watch] }
{{- end }}
{{- if or (has "events" $topics) (has "contracts" $topics) }}
- { apiGroups: [socialweb.computer], resources: [computecontracts], verbs: [list, watch] }
{{- end }}
{{- if .Values.allowWrites }}
- { apiGroups: [socialweb.computer], resources: [contractevents], verbs: [get, create, patch, delete] }
- { apiGroups: [socialweb.computer], resources: [contractevents/status], verbs: [patch] }
{{- end }}
{{- if $workers }}
- { apiGroups: [nvidia.com], resources: [dynamoworkermetadatas], verbs: [list, watch] }
{{- end }}
{{- if and $workers (eq .Values.workersMode "pod") }}
- { apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch] }
{{- end }}
{{- if or (has "engines" $topics) (and $workers (eq .Values.workersMode "container")) }}
- { apiGroups: [""], resources: [pods], verbs: [list, watch] }
{{- end }}
{{- if or (has "cache" $topics) $polls }}
- { apiGroups: [inferencecache.io], resources: [cachebackends, cachetenants], verbs: [list, watch] }
{{- end }}
{{- if and (has "cache" $topics) $wholeCluster }}
- { apiGroups: [inferencecache.io], resources: [cacheindices], verbs: [list, watch] }
{{- end }}
{{- if $polls }}
- { apiGroups: [""], resources: [pods], verbs: [get] }
- { apiGroups: [inferencecache.io], resources: [cachebackends, cachetenants], verbs: [get] }
- { apiGroups: [inferencecache.io], resources: [cachebackends/status, cachetenants/status], verbs: [patch] }
{{- end }}
{{- if and $polls $wholeCluster }}
- { apiGroups: [inferencecache.io], resources: [cacheindices], verbs: [get, create] }
- { apiGroups: [inferencecache.io], resources: [cacheindices/status], verbs: [patch] }
{{- end }}
{{ include "contractbus.declaredRules" (dict "root" .) }}
{{- end -}}

{{/* A role with these `rules`, and its binding: in `namespace`, or without one, for the whole cluster. */}}
{{- define "contractbus.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := include "contractbus.roleName" .root }}
{{- $metadata := dict "name" $name "labels" (include "contractbus.labels" .root | fromYaml) }}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- trim .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }} }
subjects:
  - kind: ServiceAccount
    name: {{ include "contractbus.serviceAccountName" .root | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
