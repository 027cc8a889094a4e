{{- if .Values.networkPolicy.enabled -}}
{{- $learners := dict "replayforge.io/template" (printf "%s-worker" (include "replayforge.fullname" .)) "replayforge.io/role" "learner" -}}
# TensorFlow's gRPC server runs any graph for anyone who reaches it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "replayforge.metadata" (list . "worker" "-learners") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- toYaml $learners | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- toYaml $learners | nindent 14 }}
      ports:
        - {protocol: TCP} # all of them, since NCCL listens on ports that the kernel picks
{{- if not .Values.redis.urlSecret }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "replayforge.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "replayforge.selector" (list . "redis") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- range list "controller" "worker" }}
        - podSelector:
            matchLabels:
              {{- include "replayforge.selector" (list $ .) | nindent 14 }}
        {{- end }}
      ports:
        - {protocol: TCP, port: 6379}
{{- end }}
{{- end }}
