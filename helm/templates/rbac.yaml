{{- $name := include "replayforge.fullname" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "replayforge.metadata" (list . "controller" "") | nindent 2 }}
  annotations:
    {{- toYaml .Values.controller.serviceAccountAnnotations | nindent 4 }}
---
# The workers' ServiceAccount, to which no role is bound.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "replayforge.metadata" (list . "worker" "-worker") | nindent 2 }}
  annotations:
    {{- toYaml .Values.workers.serviceAccountAnnotations | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "replayforge.metadata" (list . "controller" "") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get]
    resourceNames:
      - {{ $name }}-worker
      {{- range $profile, $_ := .Values.profiles }}
      - {{ $name }}-worker-{{ $profile }}
      {{- end }}
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, watch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "replayforge.metadata" (list . "controller" "") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ quote $name }}
    namespace: {{ quote .Release.Namespace }}
