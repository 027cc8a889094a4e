{{- /* What values.schema.json cannot refuse with a clear message. Renders nothing. */ -}}
{{- $v := .Values -}}
{{- $name := include "replayforge.fullname" . -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]*$" $name) -}}
  {{- fail (printf "%s cannot name a Service: start the release's name with a letter and use no dots, or set fullnameOverride" $name) -}}
{{- end -}}

{{- if eq (include "replayforge.metricsSecret" .) (include "replayforge.tokenSecret" .) -}}
  {{- fail "token.metricsSecret must not be the API token's Secret, which Prometheus would then hold" -}}
{{- end -}}
{{- if and $v.redis.urlSecret $v.redis.existingSecret -}}
  {{- fail "redis.existingSecret is for the bundled Redis, which redis.urlSecret turns off; set one of them" -}}
{{- end -}}
{{- if not (or $v.data.persistent $v.database.urlSecret) -}}
  {{- fail "data.persistent=false would lose every record with the Pod; set database.urlSecret too" -}}
{{- end -}}
{{- if and (not $v.data.persistent) $v.data.existingClaim -}}
  {{- fail "data.existingClaim needs data.persistent=true" -}}
{{- end -}}
{{- if and $v.data.existingClaim (eq $v.data.existingClaim $v.artifacts.existingClaim) -}}
  {{- fail "data.existingClaim and artifacts.existingClaim must differ, or workers could change the controller's records" -}}
{{- end -}}
{{- if and $v.artifacts.s3.url $v.artifacts.existingClaim -}}
  {{- fail "artifacts go to artifacts.s3.url or to artifacts.existingClaim; set one of them" -}}
{{- end -}}
{{- range $key, $value := $v.artifacts.s3 -}}
  {{- if and $value (not $v.artifacts.s3.url) -}}
    {{- fail (printf "artifacts.s3.%s needs artifacts.s3.url" $key) -}}
  {{- end -}}
  {{- if contains "@" $value -}}
    {{- fail (printf "artifacts.s3.%s must not hold keys; put them in artifacts.s3.existingSecret" $key) -}}
  {{- end -}}
{{- end -}}
{{- if and $v.ingress.enabled (not $v.ingress.host) -}}
  {{- fail "ingress.enabled needs ingress.host" -}}
{{- end -}}

{{- $owners := dict
  "BACKEND" "the chart" "DATA_DIR" "the chart" "KUBERNETES_NAMESPACE" "the chart" "KUBERNETES_TEMPLATE" "the chart"
  "TOKEN" "token.existingSecret" "REDIS_URL" "redis.urlSecret" "DATABASE_URL" "database.urlSecret"
  "ARTIFACTS_URL" "artifacts.s3.url" "ALLOWED_MODULES" "allowedModules" "KUBERNETES_IMAGES" "allowedImages"
  "KUBERNETES_PROFILES" "profiles" "KUBERNETES_MAX_RUNS" "maxRuns" "START_SECONDS" "startSeconds"
  "ALLOW_CODE" "allowCode" "METRICS_TOKEN_FILE" "token.metricsSecret" -}}
{{- range $key, $_ := $v.settings -}}
  {{- if hasPrefix "REPLAYFORGE_" $key -}}
    {{- fail (printf "settings.%s: leave out the prefix REPLAYFORGE_" $key) -}}
  {{- else if hasKey $owners $key -}}
    {{- fail (printf "settings.%s is set by %s" $key (get $owners $key)) -}}
  {{- end -}}
{{- end -}}

{{- $labelled := pick $v "controller" "workers" -}}
{{- range $part, $values := $labelled -}}
  {{- range $values.env -}}
    {{- if hasPrefix "REPLAYFORGE_" (upper .name) -}}
      {{- fail (printf "%s.env may not set %s; see `settings`" $part .name) -}}
    {{- end -}}
  {{- end -}}
  {{- range $values.volumes -}}
    {{- if has .name (list "tmp" "data" "artifacts" "replayforge-metrics") -}}
      {{- fail (printf "%s.volumes: the name %s is the chart's own" $part .name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- range $profile, $values := $v.profiles -}}
  {{- $_ := set $labelled (printf "profiles.%s" $profile) $values -}}
{{- end -}}
{{- range $part, $values := $labelled -}}
  {{- range $label, $_ := $values.labels -}}
    {{- if regexMatch "^(replayforge\\.io/|app\\.kubernetes\\.io/(name|instance|component)$)" $label -}}
      {{- fail (printf "%s.labels may not set %s, which Services and NetworkPolicies select by" $part $label) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
