{{- if not .Values.redis.urlSecret -}}
{{- $own := .Values.redis -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "replayforge.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "replayforge.selector" (list . "redis") | nindent 6 }}
  template:
    metadata:
      # No version label here: a restart at each upgrade would roll every run back to its checkpoint.
      labels:
        {{- include "replayforge.selector" (list . "redis") | nindent 8 }}
      annotations:
        {{- toYaml $own.annotations | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "replayforge.pod" (list . $own) | nindent 6 }}
      containers:
        - name: redis
          image: {{ quote $own.image }}
          # The password goes in on standard input, since anyone can read a command line.
          command:
            - sh
            - -c
            - |
              case "$REDISCLI_AUTH" in "" | *[!A-Za-z0-9._~-]*)
                echo "The password goes into a URL: use only letters, digits and ._~-" >&2
                exit 1
              esac
              exec valkey-server - "$@" <<END
              requirepass $REDISCLI_AUTH
              END
            - valkey-server
          args:
            - --maxmemory
            - {{ div (mul $own.memoryMiB 3) 4 }}mb
            - --maxmemory-policy
            - noeviction
            - --save
            - ""
            - --appendonly
            - "no"
          {{- include "replayforge.containerSecurity" . | nindent 10 }}
          ports:
            - name: redis
              containerPort: 6379
          env:
            {{- include "replayforge.secretEnv" (list "REDISCLI_AUTH" (include "replayforge.redisSecret" .) "password") | nindent 12 }}
          readinessProbe:
            exec:
              command: [valkey-cli, -e, ping]
            periodSeconds: 5
            timeoutSeconds: 5
          # A restart empties Redis, so a slow answer must not cause one.
          livenessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: {{ include "replayforge.text" $own.cpu }}
              memory: {{ int64 $own.memoryMiB }}Mi
            limits:
              memory: {{ int64 $own.memoryMiB }}Mi
---
apiVersion: v1
kind: Service
metadata:
  {{- include "replayforge.metadata" (list . "redis" "-redis") | nindent 2 }}
spec:
  selector:
    {{- include "replayforge.selector" (list . "redis") | nindent 4 }}
  ports:
    - name: redis
      port: 6379
      targetPort: redis
{{- end }}
