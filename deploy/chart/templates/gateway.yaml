{{- define "contractbus.gatewayEntry" }}
{{- $gateway := .Values.gateway }}
apiVersion: v1
kind: Service
metadata:
  {{- include "contractbus.metadata" . | nindent 2 }}
  {{- with $gateway.service.annotations }}{{ dict "annotations" . | toYaml | nindent 2 }}{{ end }}
spec:
  type: {{ $gateway.service.type }}
  selector:
    {{- include "contractbus.selector" . | nindent 4 }}
  ports:
    - name: gateway
      port: {{ $gateway.service.port }}
      targetPort: gateway
      appProtocol: {{ ternary "http" "https" (empty $gateway.tlsSecretName) }}
{{- if $gateway.ingress.enabled }}
{{- $host := required "gateway.ingress.host is required" $gateway.ingress.host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "contractbus.metadata" . | nindent 2 }}
  {{- with $gateway.ingress.annotations }}{{ dict "annotations" . | toYaml | nindent 2 }}{{ end }}
spec:
  {{- with $gateway.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $gateway.ingress.tlsSecretName }}
  tls:
    - { hosts: [{{ quote $host }}], secretName: {{ quote . }} }
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: { name: {{ include "contractbus.fullname" . | quote }}, port: { name: gateway } }
{{- end }}
{{- include "contractbus.gatewayRoles" . }}
{{- end }}
{{- include "contractbus.forGateway" (list . "contractbus.gatewayEntry") }}
