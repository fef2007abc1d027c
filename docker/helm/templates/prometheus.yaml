{{- if .Values.prometheus.enabled }}
{{- $labels := merge (include "nownext.labels" . | fromYaml) .Values.prometheus.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "nownext.name" . }}
  labels: {{ toJson $labels }}
spec:
  jobLabel: app.kubernetes.io/name {{- /* The alerts look for the job nownext. */}}
  selector:
    matchLabels: {{- include "nownext.release" . | nindent 6 }}
  endpoints:
    - {port: http, interval: 15s}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "nownext.name" . }}
  labels: {{ toJson $labels }}
{{- /* Each rule reads only this release's series, and its alert says which release that is. */}}
{{- $own := dict "namespace" .Release.Namespace "service" (include "nownext.name" .) }}
{{- $selector := printf "namespace=%q,service=%q" $own.namespace $own.service }}
{{- $alerts := .Files.Get "alerts.yml" | fromYaml }}
{{- range $alerts.groups }}
{{- range .rules }}
{{- $expr := regexReplaceAll `\b(up|nownext_\w+)\{` .expr (printf "${1}{%s," $selector) }}
{{- $expr = regexReplaceAll `(^|[ (])(nownext_\w+)([^\w{]|$)` $expr (printf "${1}${2}{%s}${3}" $selector) }}
{{- $_ := set . "expr" $expr }}
{{- $_ = merge .labels $own }}
{{- end }}
{{- end }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}
