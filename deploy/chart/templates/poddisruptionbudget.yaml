{{- define "contractbus.disruptionBudget" }}
{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "contractbus.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # An outage of NATS makes every pod unready, and must not block the draining of nodes.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "contractbus.selector" . | nindent 6 }}
{{- end }}
{{- end }}
{{- include "contractbus.forBoth" (list . "contractbus.disruptionBudget") }}
