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
spec: {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
