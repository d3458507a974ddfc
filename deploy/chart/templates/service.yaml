{{- define "contractbus.metricsService" }}
# For finding the pods to scrape, and for nothing else.
apiVersion: v1
kind: Service
metadata:
  name: {{ print (include "contractbus.fullname" .) (ternary "" "-metrics" (empty .IsGateway)) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "contractbus.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A pod that is not ready has the metrics that say why.
  publishNotReadyAddresses: true
  selector:
    {{- include "contractbus.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 9464, targetPort: http }
{{- end }}
{{- include "contractbus.forBoth" (list . "contractbus.metricsService") }}
