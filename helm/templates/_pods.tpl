{{/* Helm reads every number as a float, and would print a million as 1e+06. */}}
{{- define "replayforge.text" -}}
{{- if and (kindIs "float64" .) (eq (floor .) .) -}}
{{- printf "%.0f" . | quote -}}
{{- else -}}
{{- toString . | quote -}}
{{- end -}}
{{- end -}}

{{/* What every Pod's spec has. Takes (list $ placement). */}}
{{- define "replayforge.pod" -}}
{{- $values := (first .).Values -}}
{{- /* A Service named replayforge-redis would set REPLAYFORGE_REDIS_PORT, and so on. */ -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
  fsGroupChangePolicy: OnRootMismatch
  {{- range $key, $id := $values.podSecurityContext }}
  {{- if not (kindIs "invalid" $id) }}
  {{ $key }}: {{ int64 $id }}
  {{- end }}
  {{- end }}
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" "priorityClassName" "runtimeClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "replayforge.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end -}}

{{- define "replayforge.onOneNode" -}}
{{- if and (not .Values.artifacts.s3.url) (eq .Values.artifacts.accessMode "ReadWriteOnce") }}true{{ end -}}
{{- end -}}

{{/*
A Pod's affinity. Takes (list $ affinity). A ReadWriteOnce volume attaches to one node, so the Pods
that mount it get an affinity to each other. The scheduler lets the first of them go anywhere.
*/}}
{{- define "replayforge.affinity" -}}
{{- $root := first . -}}
{{- $affinity := last . | default dict | deepCopy -}}
{{- if include "replayforge.onOneNode" $root -}}
{{- $release := omit (include "replayforge.selector" (list $root "any") | fromYaml) "app.kubernetes.io/component" -}}
{{- $mounters := dict "key" "app.kubernetes.io/component" "operator" "In" "values" (list "controller" "worker") -}}
{{- $selector := dict "matchLabels" $release "matchExpressions" (list $mounters) -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $selector -}}
{{- $key := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $toPods := $affinity.podAffinity | default dict -}}
{{- $_ := set $affinity "podAffinity" (set $toPods $key (append (get $toPods $key | default list) $term)) -}}
{{- end -}}
affinity:
  {{- toYaml $affinity | nindent 2 }}
{{- end -}}

{{/* An environment variable from a Secret. Takes (list variable secret key). */}}
{{- define "replayforge.secretEnv" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef:
      name: {{ index . 1 | quote }}
      key: {{ index . 2 }}
{{- end -}}

{{/* The environment, mounts and volumes that the controller and the workers have in common. */}}
{{- define "replayforge.sharedEnv" -}}
{{- $s3 := .Values.artifacts.s3 -}}
- name: HOME
  value: /tmp
{{- if .Values.redis.urlSecret }}
{{ include "replayforge.secretEnv" (list "REPLAYFORGE_REDIS_URL" .Values.redis.urlSecret "url") }}
{{- else }}
{{ include "replayforge.secretEnv" (list "REDIS_PASSWORD" (include "replayforge.redisSecret" .) "password") }}
- name: REPLAYFORGE_REDIS_URL
  value: "redis://:$(REDIS_PASSWORD)@{{ include "replayforge.fullname" . }}-redis:6379"
{{- end }}
- name: REPLAYFORGE_ARTIFACTS_URL
  value: {{ $s3.url | default "/artifacts" | quote }}
{{- with $s3.endpoint }}
- name: AWS_ENDPOINT_URL
  value: {{ quote . }}
{{- end }}
{{- with $s3.region }}
- name: AWS_DEFAULT_REGION
  value: {{ quote . }}
{{- end }}
{{- with $s3.existingSecret }}
{{ include "replayforge.secretEnv" (list "AWS_ACCESS_KEY_ID" . "AWS_ACCESS_KEY_ID") }}
{{ include "replayforge.secretEnv" (list "AWS_SECRET_ACCESS_KEY" . "AWS_SECRET_ACCESS_KEY") }}
{{- end }}
{{- end -}}

{{- define "replayforge.sharedMounts" -}}
- name: tmp
  mountPath: /tmp
{{- if not .Values.artifacts.s3.url }}
- name: artifacts
  mountPath: /artifacts
{{- end }}
{{- end -}}

{{- define "replayforge.sharedVolumes" -}}
- name: tmp
  emptyDir: {}
{{- if not .Values.artifacts.s3.url }}
- name: artifacts
  persistentVolumeClaim:
    claimName: {{ .Values.artifacts.existingClaim | default (printf "%s-artifacts" (include "replayforge.fullname" .)) | quote }}
{{- end }}
{{- end -}}
