apiVersion: v1
kind: Service
metadata:
  name: {{ include "nownext.name" . }}
  labels: {{- include "nownext.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "nownext.servers" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
