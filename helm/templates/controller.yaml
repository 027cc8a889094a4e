{{- $name := include "replayforge.fullname" . -}}
{{- $own := .Values.controller -}}
{{- $settings := dict
  "BACKEND" "kubernetes"
  "DATA_DIR" "/data"
  "ALLOWED_MODULES" (join "," .Values.allowedModules)
  "ALLOW_CODE" (.Values.allowCode | default false)
  "START_SECONDS" .Values.startSeconds
  "KUBERNETES_NAMESPACE" .Release.Namespace
  "KUBERNETES_TEMPLATE" (printf "%s-worker" $name)
  "KUBERNETES_PROFILES" (keys .Values.profiles | sortAlpha | join ",")
  "KUBERNETES_IMAGES" (join "," .Values.allowedImages)
  "KUBERNETES_MAX_RUNS" .Values.maxRuns -}}
{{- $metricsSecret := include "replayforge.metricsSecret" . -}}
{{- if $metricsSecret -}}
{{- $_ := set $settings "METRICS_TOKEN_FILE" "/run/replayforge/metrics/token" -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "replayforge.metadata" (list . "controller" "") | nindent 2 }}
spec:
  # A database has one controller. Workers carry on while it is replaced.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "replayforge.selector" (list . "controller") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "replayforge.labels" (list . "controller") | fromYaml) $own.labels | toYaml | nindent 8 }}
      annotations:
        {{- toYaml $own.annotations | nindent 8 }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- include "replayforge.pod" (list . $own) | nindent 6 }}
      {{- include "replayforge.affinity" (list . $own.affinity) | nindent 6 }}
      containers:
        - name: controller
          image: {{ include "replayforge.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [replayforge, serve, --host, 0.0.0.0, --port, "8000"]
          {{- include "replayforge.containerSecurity" . | nindent 10 }}
          ports:
            - name: http
              containerPort: 8000
          env:
            {{- include "replayforge.sharedEnv" . | nindent 12 }}
            {{- include "replayforge.secretEnv" (list "REPLAYFORGE_TOKEN" (include "replayforge.tokenSecret" .) "token") | nindent 12 }}
            {{- with .Values.database.urlSecret }}
            {{- include "replayforge.secretEnv" (list "REPLAYFORGE_DATABASE_URL" . "url") | nindent 12 }}
            {{- end }}
            {{- range $key, $value := merge $settings .Values.settings }}
            - name: REPLAYFORGE_{{ $key }}
              value: {{ include "replayforge.text" $value }}
            {{- end }}
            {{- with $own.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          # /readyz fails while Redis is down, when status and cancel must stay reachable.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml $own.resources | nindent 12 }}
          volumeMounts:
            - name: data
              mountPath: /data
            {{- if $metricsSecret }}
            - name: replayforge-metrics
              mountPath: /run/replayforge/metrics
              readOnly: true
            {{- end }}
            {{- include "replayforge.sharedMounts" . | nindent 12 }}
            {{- with $own.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          {{- if .Values.data.persistent }}
          persistentVolumeClaim:
            claimName: {{ .Values.data.existingClaim | default (printf "%s-data" $name) | quote }}
          {{- else }}
          emptyDir: {}
          {{- end }}
        {{- with $metricsSecret }}
        # The token is a file, which the kubelet updates when the Secret changes.
        - name: replayforge-metrics
          secret:
            secretName: {{ quote . }}
            items: [{key: token, path: token}]
        {{- end }}
        {{- include "replayforge.sharedVolumes" . | nindent 8 }}
        {{- with $own.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "replayforge.metadata" (list . "controller" "") | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "replayforge.selector" (list . "controller") | nindent 4 }}
  ports:
    - name: http
      port: {{ int .Values.service.port }}
      targetPort: http
