{{- $own := .Values.ingress -}}
{{- if $own.enabled -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "replayforge.metadata" (list . "controller" "") | nindent 2 }}
  annotations:
    {{- toYaml $own.annotations | nindent 4 }}
spec:
  {{- with $own.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with $own.tlsSecret }}
  tls:
    - hosts: [{{ quote $own.host }}]
      secretName: {{ quote . }}
  {{- end }}
  rules:
    - host: {{ quote $own.host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "replayforge.fullname" . | quote }}
                port:
                  name: http
{{- end }}
