{{- if .Values.retrain.enabled }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ include "nownext.name" . }}-retrain
  labels: {{- include "nownext.labels" . | nindent 4 }}
spec:
  schedule: {{ quote .Values.retrain.schedule }}
  timeZone: {{ quote .Values.retrain.timeZone }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 {{- /* The same events would give the same result. The alert tells of it. */}}
      activeDeadlineSeconds: {{ int .Values.retrain.deadlineSeconds }}
      template:
        metadata:
          labels:
            {{- include "nownext.release" . | nindent 12 }}
            app.kubernetes.io/component: retrain
          annotations: {{ toJson .Values.retrain.podAnnotations }}
        spec:
          {{- include "nownext.pod" (list . .Values.retrain) | nindent 10 }}
          restartPolicy: Never
          containers:
            - name: retrain
              {{- include "nownext.container" (list . .Values.images.train (list "NOWNEXT_STORE") list) | nindent 14 }}
              args:
                - retrain
                {{- range .Values.models }}
                - {{ printf "--model=%v" .name | quote }}
                {{- end }}
                {{- range .Values.retrain.args }}
                - {{ quote . }}
                {{- end }}
              resources: {{ toJson .Values.retrain.resources }}
{{- end }}
