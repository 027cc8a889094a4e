{{- /* A PersistentVolumeClaim. Takes (list $ name values accessMode). */ -}}
{{- define "replayforge.claim" -}}
{{- $values := index . 2 -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "replayforge.metadata" (list (first .) (index . 1) (printf "-%s" (index . 1))) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ last . }}]
  {{- with $values.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote $values.size }}
{{- end -}}

{{- if and .Values.data.persistent (not .Values.data.existingClaim) }}
---
{{ include "replayforge.claim" (list . "data" .Values.data "ReadWriteOnce") }}
{{- end }}
{{- if not (or .Values.artifacts.s3.url .Values.artifacts.existingClaim) }}
---
{{ include "replayforge.claim" (list . "artifacts" .Values.artifacts .Values.artifacts.accessMode) }}
{{- end }}
