{{/* The built-in topics that are on, as a JSON list. */}}
{{- define "contractbus.topics" -}}
{{- .Values.topics | default (ternary (list "events" "contracts") list (empty (or .Values.kinds .Values.declare))) | toJson -}}
{{- end -}}

{{/*
What `kinds` and `declare` need, as `contractbus rbac` derives it. With `namespaces`, `everywhere` has the rules that no
Role can give: those for the cluster-scoped kinds that are joined.
*/}}
{{- define "contractbus.declaredRules" -}}
{{- $root := .root -}}
{{- $own := $root.Values.kinds | default list -}}
{{- $joined := list -}}
{{- range $root.Values.declare }}
{{- $own = append $own .from }}
{{- range .join }}{{ $joined = concat $joined (ternary .from (list .from) (kindIs "slice" .from)) }}{{ end }}
{{- end -}}
{{- $rules := list -}}
{{- range $kind := concat $own $joined }}
{{- $resource := include "contractbus.resourceOf" (dict "root" $root "kind" $kind) | fromJson }}
{{- $isHere := or (not $root.Values.namespaces) (not $resource.isClusterScoped) }}
{{- if ternary (and (not $isHere) (has $kind $joined)) $isHere (not (not $.everywhere)) }}
{{- $rules = append $rules (printf "- { apiGroups: [%q], resources: [%q], verbs: [list, watch] }" $resource.group $resource.plural) }}
{{- end }}
{{- end -}}
{{- uniq $rules | join "\n" -}}
{{- end -}}

{{/* The group and the plural of a `kind` as a setting writes it. A custom kind is taken to have the usual plural. */}}
{{- define "contractbus.resourceOf" -}}
{{- $version := `^v\d+((alpha|beta)\d+)?$` -}}
{{- $hasSlash := contains "/" .kind -}}
{{- $parts := splitList (ternary "/" "." $hasSlash) (trim .kind) -}}
{{- $name := ternary (last $parts) (first $parts) $hasSlash -}}
{{- $rest := ternary (initial $parts) (rest $parts) $hasSlash -}}
{{- $hasGroup := not (empty $rest) -}}
{{- if and $hasSlash (gt (len $rest) 1) }}{{ $rest = initial $rest }}
{{- else if and $hasGroup (regexMatch $version (first $rest)) }}{{ $rest = rest $rest }}
{{- end -}}
{{- $group := regexReplaceAll "^core$" (join "." $rest) "" -}}
{{- $found := dict -}}
{{- range get (.root.Files.Get "built-in-kinds.json" | fromJson) (lower $name) | default list }}
{{- if and (not $found) (or (not $hasGroup) (eq .group $group)) }}{{ $found = . }}{{ end }}
{{- end -}}
{{- if not (or $found $hasGroup) }}
{{- fail (printf "%q is not one of Kubernetes' own kinds, so RBAC needs its group, as in certificates.cert-manager.io" .kind) }}
{{- end -}}
{{- $plural := lower $name -}}
{{- if not (regexMatch "^[a-z].*[^s]s$" $name) }}
{{- $stem := regexReplaceAll "(s|x|ch|sh)$" $plural "${1}e" }}
{{- $plural = printf "%ss" (regexReplaceAll "([^aeiou])y$" $stem "${1}ie") }}
{{- end -}}
{{- $found | default (dict "group" $group "plural" $plural) | toJson -}}
{{- end -}}
