{{- define "contractbus.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-contractbus" .Release.Name) (contains "contractbus" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* Roles live outside the release's namespace, where a release of the same name may have its own. */}}
{{- define "contractbus.roleName" -}}
{{ .Release.Namespace }}:{{ include "contractbus.fullname" . }}
{{- end -}}

{{- define "contractbus.serviceAccountName" -}}
{{- if .Values.serviceAccount.create -}}
{{- .Values.serviceAccount.name | default (include "contractbus.fullname" .) -}}
{{- else -}}
{{- required (printf "%sserviceAccount.name is required when serviceAccount.create is false" (ternary "" "gateway." (empty .IsGateway))) .Values.serviceAccount.name -}}
{{- end -}}
{{- end -}}

{{- define "contractbus.image" -}}
{{- $repository := required "image.repository is required: build the Dockerfile, and push it to a registry of yours" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ $repository }}@{{ .Values.image.digest }}
{{- else -}}
{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* The gateway has a name of its own, since a Deployment's selector can never gain a label. */}}
{{- define "contractbus.selector" -}}
app.kubernetes.io/name: contractbus{{ if .IsGateway }}-gateway{{ end }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "contractbus.labels" -}}
{{ include "contractbus.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* It ends in the labels, so that a caller can add its own. */}}
{{- define "contractbus.metadata" -}}
name: {{ include "contractbus.fullname" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "contractbus.labels" . | nindent 2 }}
{{- end -}}
