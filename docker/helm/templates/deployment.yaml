apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "nownext.name" . }}
  labels: {{- include "nownext.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.serve.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "nownext.servers" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  template:
    metadata:
      labels: {{- include "nownext.servers" . | nindent 8 }}
      annotations: {{ toJson .Values.serve.podAnnotations }}
    spec:
      {{- include "nownext.pod" (list . .Values.serve) | nindent 6 }}
      {{- /* After the drain, requests in progress have 20 s, and then the journal is published. */}}
      terminationGracePeriodSeconds: {{ add .Values.serve.drainSeconds 60 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "nownext.servers" . | nindent 14 }}
      containers:
        - name: serve
          {{- include "nownext.container" (list . .Values.images.serve (list "NOWNEXT_STORE" "NOWNEXT_API_KEY" "NOWNEXT_ADMIN_KEY") (list "NOWNEXT_PUBLIC_KEY" "NOWNEXT_USER_SECRET")) | nindent 10 }}
          args:
            - serve
            {{- if not .Values.models }}{{ fail "models needs at least one {name, bundle}" }}{{ end }}
            {{- range .Values.models }}
            {{- $name := required "Each of models needs a name" .name | toString }}
            {{- $bundle := required "Each of models needs a bundle" .bundle | toString }}
            {{- if not (contains "/" $bundle) }}{{ $bundle = printf "%s/%s" (include "nownext.bundles" $) $bundle }}{{ end }}
            - {{ printf "--model=%s=%s" $name $bundle | quote }}
            - {{ printf "--weight=%s=%v" $name (hasKey . "weight" | ternary .weight 1) | quote }}
            {{- end }}
            - --host=0.0.0.0
            - --port=8000
            - --workers={{ int .Values.serve.workers }}
            - --drain={{ int .Values.serve.drainSeconds }}
            - {{ printf "--keep-lists=%v" .Values.journal.keepLists | quote }}
            - --download-dir=/tmp/bundles
            - --download-mb={{ int .Values.serve.downloadMb }}
          ports:
            - {name: http, containerPort: 8000}
          resources: {{ toJson .Values.serve.resources }}
          startupProbe: {{- /* A large bundle takes minutes to fetch and load. */}}
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe: {{- /* It fails until the pod has read the store. A restart would not help with that. */}}
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
