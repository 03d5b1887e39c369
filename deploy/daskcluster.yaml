# A standing cluster for ad-hoc searches. It needs the Dask operator, and a Secret named s3-credentials.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: search
spec:
  worker:
    replicas: 2
    spec:
      securityContext: &pod
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes: &volumes
        - {name: tmp, emptyDir: {}}
      containers:
        - name: worker
          image: btc-dask:0.1.0
          command: [dask, worker, --name=$(DASK_WORKER_NAME), --nthreads=4, --memory-limit=4GiB]
          envFrom:
            - secretRef: {name: s3-credentials}
          resources:
            limits: {cpu: "4", memory: 4Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
  scheduler:
    spec:
      securityContext: *pod
      volumes: *volumes
      containers:
        - name: scheduler
          image: btc-dask:0.1.0
          command: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          resources:
            limits: {cpu: "1", memory: 1Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: search, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
---
# Only the cluster's own pods, the operator, and pods labelled dask-client=search may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: search
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: search}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: search}
        - podSelector:
            matchLabels: {dask-client: search}
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
