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
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - ports: [{ port: http }]
      from:
        {{- toYaml . | nindent 8 }}
  {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
