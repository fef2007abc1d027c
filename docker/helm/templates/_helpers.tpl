{{/* A CronJob's name has at most 52 characters. */}}
{{- define "nownext.name" -}}
{{- ternary .Release.Name (printf "%s-nownext" .Release.Name) (contains "nownext" .Release.Name) | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{- define "nownext.release" -}}
app.kubernetes.io/name: nownext
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "nownext.servers" -}}
{{ include "nownext.release" . }}
app.kubernetes.io/component: serve
{{- end }}

{{- define "nownext.labels" -}}
{{ include "nownext.release" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The folder of this release's bundles. */}}
{{- define "nownext.bundles" -}}
{{ trimSuffix "/" .Values.modelsDir }}{{ with .Values.namespace }}/@{{ . }}{{ end }}
{{- end }}

{{/* What the pods of both kinds have. It takes the root, and the values of that kind. */}}
{{- define "nownext.pod" -}}
{{- $root := first . }}
{{- $own := last . -}}
serviceAccountName: {{ include "nownext.name" $root }}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- with $root.Values.images.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
nodeSelector: {{ toJson $own.nodeSelector }}
tolerations: {{ toJson $own.tolerations }}
affinity: {{ toJson $own.affinity }}
volumes: {{ concat (list (dict "name" "tmp" "emptyDir" dict)) $root.Values.volumes | toJson }}
{{- end }}

{{/* What their containers have. It takes the root, the image, the keys that the Secret must have, and those that it may have. */}}
{{- define "nownext.container" -}}
{{- $root := first . }}
{{- $values := $root.Values -}}
image: {{ printf "%s:%v" (index . 1) ($values.images.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.images.pullPolicy }}
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
volumeMounts: {{ concat (list (dict "name" "tmp" "mountPath" "/tmp")) $values.volumeMounts | toJson }}
envFrom: {{ toJson $values.envFrom }}
env:
  {{- $needed := index . 2 }}
  {{- range $key := concat $needed (last .) (list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY") }}
  - name: {{ $key }}
    valueFrom:
      secretKeyRef: {name: {{ quote $values.secret }}, key: {{ $key }}, optional: {{ not (has $key $needed) }}}
  {{- end }}
  {{- with $values.namespace }}
  - {name: NOWNEXT_NAMESPACE, value: {{ quote . }}}
  {{- end }}
  - {name: NOWNEXT_MODELS_DIR, value: {{ quote $values.modelsDir }}}
  {{- if $values.journal.enabled }}
  - {name: NOWNEXT_JOURNAL, value: {{ $values.journal.url | default (printf "%s/.journal" (trimSuffix "/" $values.modelsDir)) | quote }}}
  - {name: NOWNEXT_JOURNAL_SPOOL, value: /tmp/journal}
  {{- else }}
  - {name: NOWNEXT_NO_JOURNAL, value: "true"}
  {{- end }}
  {{- range $name, $value := $values.env }}
  - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
  {{- end }}
{{- end }}
