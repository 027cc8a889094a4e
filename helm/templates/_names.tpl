{{/* The release's name, at most 56 characters, so that "-worker" fits in a label. A hash keeps cut names apart. */}}
{{- define "replayforge.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-replayforge" .Release.Name) (contains "replayforge" .Release.Name) -}}
{{- if .Values.fullnameOverride -}}
{{- .Values.fullnameOverride -}}
{{- else if gt (len $name) 56 -}}
{{- printf "%s-%s" (trunc 47 $name | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- else -}}
{{- $name -}}
{{- end -}}
{{- end -}}

{{- define "replayforge.image" -}}
{{- printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end -}}

{{- define "replayforge.tokenSecret" -}}
{{- .Values.token.existingSecret | default (printf "%s-token" (include "replayforge.fullname" .)) -}}
{{- end -}}

{{/* The name of the metrics token's Secret, or empty if nothing needs one. */}}
{{- define "replayforge.metricsSecret" -}}
{{- if .Values.token.metricsSecret -}}
{{- .Values.token.metricsSecret -}}
{{- else if .Values.serviceMonitor.enabled -}}
{{- printf "%s-metrics" (include "replayforge.fullname" .) -}}
{{- end -}}
{{- end -}}

{{- define "replayforge.redisSecret" -}}
{{- .Values.redis.existingSecret | default (printf "%s-redis" (include "replayforge.fullname" .)) -}}
{{- end -}}

{{/* The selector and the labels each take (list $ component). */}}
{{- define "replayforge.selector" -}}
app.kubernetes.io/name: replayforge
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "replayforge.labels" -}}
{{ include "replayforge.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{/* An object's metadata. Takes (list $ component suffix), and optionally more labels. */}}
{{- define "replayforge.metadata" -}}
{{- $root := first . -}}
{{- $labels := include "replayforge.labels" (slice . 0 2) | fromYaml -}}
name: {{ printf "%s%s" (include "replayforge.fullname" $root) (index . 2) | quote }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge $labels (slice . 3 | first | default dict) | toYaml | nindent 2 }}
{{- end -}}
