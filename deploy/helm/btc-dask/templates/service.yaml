{{- if include "btc-dask.ownCluster" . }}
# Gives each pod of a run a name, by which the workers find pod 0.
apiVersion: v1
kind: Service
metadata:
  {{- include "btc-dask.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "btc-dask.selector" . | nindent 4 }}
  ports:
    - name: tcp-scheduler
      port: 8786
{{- end }}
