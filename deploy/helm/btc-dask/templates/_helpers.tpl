{{/* Short enough that a Job's suffix and a pod's index still fit a host name, and fit to name a Service. */}}
{{- define "btc-dask.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (regexMatch "^[a-z]" $name) }}{{ $name = printf "x%s" $name }}{{ end -}}
{{- if gt (len $name) 44 }}{{ $name = printf "%s-%s" (trunc 35 $name) (sha256sum $name | trunc 8) }}{{ end -}}
{{- $name -}}
{{- end }}

{{- define "btc-dask.selector" -}}
app.kubernetes.io/name: btc-dask
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "btc-dask.metadata" -}}
name: {{ include "btc-dask.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "btc-dask.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Not empty if each run has a Dask cluster of several pods. */}}
{{- define "btc-dask.ownCluster" -}}
{{- if and .Values.workers (not .Values.scheduler) }}true{{ end -}}
{{- end }}

{{/* The Secret with that cluster's key, if there is such a cluster. */}}
{{- define "btc-dask.clusterKeySecret" -}}
{{- if include "btc-dask.ownCluster" . -}}
{{- .Values.clusterKeySecret | default (printf "%s-cluster-key" (include "btc-dask.name" .)) -}}
{{- end -}}
{{- end }}

{{/* The CPU limit, rounded up. */}}
{{- define "btc-dask.cpus" -}}
{{- $cpu := toString .Values.resources.limits.cpu -}}
{{- divf (trimSuffix "m" $cpu | float64) (hasSuffix "m" $cpu | ternary 1000 1) | ceil | int | max 1 -}}
{{- end }}

{{/* A value as an argument. Kubernetes would expand $(NAME) in it, and YAML reads any number as a float. */}}
{{- define "btc-dask.literal" -}}
{{- (kindIs "string" . | ternary . (toJson .)) | replace "$" "$$" | toJson -}}
{{- end }}
