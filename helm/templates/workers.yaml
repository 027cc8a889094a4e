{{- /* The controller makes each worker's Job from one of these. */ -}}
{{- $workers := .Values.workers -}}
{{- $bySuffix := dict "-worker" dict -}}
{{- range $name, $profile := .Values.profiles -}}
{{- $_ := set $bySuffix (printf "-worker-%s" $name) $profile -}}
{{- end -}}
{{- range $suffix, $profile := $bySuffix }}
{{- $own := deepCopy $workers }}
{{- range $key, $value := $profile }}
{{- $_ := set $own $key $value }}
{{- end }}
---
apiVersion: v1
kind: PodTemplate
metadata:
  {{- include "replayforge.metadata" (list $ "worker" $suffix) | nindent 2 }}
  {{- if $own.hasGpus }}
  annotations:
    replayforge.io/has-gpus: "true"
  {{- end }}
template:
  metadata:
    labels:
      {{- merge (include "replayforge.selector" (list $ "worker") | fromYaml) $own.labels | toYaml | nindent 6 }}
    annotations:
      {{- toYaml $own.annotations | nindent 6 }}
  spec:
    serviceAccountName: {{ include "replayforge.fullname" $ }}-worker
    automountServiceAccountToken: false
    {{- include "replayforge.pod" (list $ $own) | nindent 4 }}
    {{- include "replayforge.affinity" (list $ $own.affinity) | nindent 4 }}
    containers:
      - name: worker
        image: {{ $own.image | default (include "replayforge.image" $) | quote }}
        imagePullPolicy: {{ $.Values.image.pullPolicy }}
        {{- include "replayforge.containerSecurity" $ | nindent 8 }}
        env:
          {{- include "replayforge.sharedEnv" $ | nindent 10 }}
          {{- with $own.env }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
        volumeMounts:
          {{- include "replayforge.sharedMounts" $ | nindent 10 }}
          # NCCL and environments in subprocesses need more than a container's own 64 MiB.
          - name: shm
            mountPath: /dev/shm
          {{- with $own.volumeMounts }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
    volumes:
      {{- include "replayforge.sharedVolumes" $ | nindent 6 }}
      - name: shm
        emptyDir: {medium: Memory}
      {{- with $own.volumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end }}
