{{- define "tranche.operator" -}}
{{ .Release.Name }}-operator
{{- end }}

{{- define "tranche.image" -}}
{{- $tag := .Values.image.tag -}}
{{- /* A number in a values file is a float, which prints as 2.0270104e+07. */ -}}
{{- if kindIs "float64" $tag }}{{ $tag = int64 $tag }}{{ end -}}
{{ .Values.image.repository }}:{{ $tag | default .Chart.AppVersion }}
{{- end }}

{{- define "tranche.selector" -}}
app.kubernetes.io/name: tranche
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: operator
{{- end }}

{{- define "tranche.labels" -}}
{{ include "tranche.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
