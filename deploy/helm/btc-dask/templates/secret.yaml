{{- if and (include "btc-dask.ownCluster" .) (not .Values.clusterKeySecret) }}
{{- $name := include "btc-dask.clusterKeySecret" . }}
{{- /* An upgrade keeps the key, or a pod that is replaced during a run could not rejoin it. */}}
{{- $kept := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "BTC_DASK_CLUSTER_KEY" "" }}
# Every pod of a run derives the same TLS certificate from this key.
apiVersion: v1
kind: Secret
metadata:
  {{- set (include "btc-dask.metadata" . | fromYaml) "name" $name | toYaml | nindent 2 }}
data:
  BTC_DASK_CLUSTER_KEY: {{ $kept | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
