{{- if and .Values.rbac.create .Values.serveOwnCluster }}
{{- $rules := include "contractbus.rules" . }}
{{- range .Values.namespaces }}
{{- include "contractbus.grant" (dict "root" $ "rules" $rules "namespace" .) }}
{{- end }}

{{- $clusterRules := ternary $rules (include "contractbus.declaredRules" (dict "root" . "everywhere" true)) (empty .Values.namespaces) }}
{{- if .Values.rbac.clusterIdentity }}
{{- $identity := `- { apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get] }` }}
{{- $clusterRules = printf "%s\n%s" $clusterRules $identity }}
{{- end }}
{{- with $clusterRules }}
{{- include "contractbus.grant" (dict "root" $ "rules" .) }}
{{- end }}
{{- end }}
