{{- define "contractbus.configMap" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "contractbus.metadata" . | nindent 2 }}
data:
  settings.yaml: |
    {{- include "contractbus.settings" . | nindent 4 }}
    {{- if not .IsGateway }}{{ with include "contractbus.declared" . | trim }}{{ nindent 4 . }}{{ end }}{{ end }}
{{- end }}
{{- include "contractbus.forBoth" (list . "contractbus.configMap") }}
