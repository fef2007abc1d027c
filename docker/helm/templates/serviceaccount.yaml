apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "nownext.name" . }}
  labels: {{- include "nownext.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
