{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "replayforge.metadata" (list . "monitoring" "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "replayforge.selector" (list . "controller") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        type: Bearer
        credentials:
          name: {{ include "replayforge.metricsSecret" . | quote }}
          key: token
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "replayforge.metadata" (list . "monitoring" "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
{{- $suffix := printf "-dashboard-%s" (base $path | trimSuffix ".json" | replace "_" "-") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "replayforge.metadata" (list $ "monitoring" $suffix $.Values.dashboards.labels) | nindent 2 }}
data:
  {{- /* Grafana's sidecar puts every ConfigMap's files in one folder. */}}
  replayforge-{{ base $path }}: {{ $.Files.Get $path | toJson }}
{{- end }}
{{- end }}
