{{- define "contractbus.deployment" }}
{{- $volumes := include "contractbus.volumes" . | fromYaml }}
{{- $login := include "contractbus.login" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "contractbus.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A new pod is standing by before an old one hands over.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "contractbus.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "contractbus.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        checksum/settings: {{ include "contractbus.settings" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ include "contractbus.serviceAccountName" . | quote }}
      automountServiceAccountToken: {{ .Values.serveOwnCluster }}
      enableServiceLinks: false
      # The bus gives up on its drain after 20 s.
      terminationGracePeriodSeconds: 30
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: contractbus
          image: {{ include "contractbus.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [{{ if .IsGateway }}gateway{{ else }}serve{{ end }}]
          env:
            # A variable and not a flag, so that `kubectl exec ... contractbus doctor` has the same settings.
            - name: CONTRACTBUS_CONFIG
              value: /etc/contractbus/settings/settings.yaml
            {{- range $login.variables }}
            - name: CONTRACTBUS_{{ upper . }}
              valueFrom:
                secretKeyRef: { name: {{ quote $.Values.nats.login.secretName }}, key: {{ . }} }
            {{- end }}
            {{- if and $login.variables (eq (toString $login.file) "nkey") }}
            # A token or a user in a variable would replace an nkey that only the settings file names.
            - name: CONTRACTBUS_NKEY
              value: /etc/contractbus/nats-login/nkey
            {{- end }}
            {{- with .Values.extraEnv }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - { name: http, containerPort: 9464 }
          {{- if .IsGateway }}
            - { name: gateway, containerPort: 8080 }
          # New connections keep coming until every node has heard that the pod is ending.
          lifecycle:
            preStop: { exec: { command: [sleep, "5"] } }
          {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 60
          # A restart mends no outage of NATS or of a cluster, so this asks only whether the process answers.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            {{- range $name, $_ := $volumes }}
            - { name: {{ $name }}, mountPath: /etc/contractbus/{{ $name }}, readOnly: true }
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        {{- range $name, $source := $volumes }}
        - name: {{ $name }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "contractbus.selector" . | nindent 20 }}
      {{- end }}
      {{- range $key := list "affinity" "imagePullSecrets" "nodeSelector" "priorityClassName" "tolerations" "topologySpreadConstraints" }}
      {{- with get $.Values $key }}{{ dict $key . | toYaml | nindent 6 }}{{ end }}
      {{- end }}
{{- end }}
{{- include "contractbus.forBoth" (list . "contractbus.deployment") }}
