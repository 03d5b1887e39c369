{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "btc-dask.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "btc-dask.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- if include "btc-dask.ownCluster" . }}
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "btc-dask.selector" . | nindent 14 }}
  {{- end }}
{{- end }}
