{{- /* A random Secret, which an upgrade keeps. Takes (list $ component suffix key). */ -}}
{{- define "replayforge.generatedSecret" -}}
{{- $root := first . -}}
{{- $name := printf "%s%s" (include "replayforge.fullname" $root) (index . 2) -}}
{{- $kept := lookup "v1" "Secret" $root.Release.Namespace $name | dig "data" (last .) "" -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "replayforge.metadata" (slice . 0 3) | nindent 2 }}
data:
  {{ last . }}: {{ $kept | default (randAlphaNum 43 | b64enc) | quote }}
{{- end -}}

{{- if not .Values.token.existingSecret }}
---
{{ include "replayforge.generatedSecret" (list . "controller" "-token" "token") }}
{{- end }}
{{- if and .Values.serviceMonitor.enabled (not .Values.token.metricsSecret) }}
---
{{ include "replayforge.generatedSecret" (list . "monitoring" "-metrics" "token") }}
{{- end }}
{{- if not (or .Values.redis.urlSecret .Values.redis.existingSecret) }}
---
{{ include "replayforge.generatedSecret" (list . "redis" "-redis" "password") }}
{{- end }}
