{{- define "contractbus.networkPolicy" }}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "contractbus.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "contractbus.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- $rules := list }}
  {{- with .Values.networkPolicy.metricsFrom }}
  {{- $rules = append $rules (dict "ports" (list (dict "port" "http")) "from" .) }}
  {{- end }}
  {{- if .IsGateway }}
  {{- $callers := required "networkPolicy.gatewayFrom is required: it lists who may call the gateway" (.Values.networkPolicy.gatewayFrom | default "") }}
  {{- $rules = append $rules (dict "ports" (list (dict "port" "gateway")) "from" $callers) }}
  {{- end }}
  {{- with $rules }}{{ dict "ingress" . | toYaml | nindent 2 }}{{ end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
{{- include "contractbus.forBoth" (list . "contractbus.networkPolicy") }}
