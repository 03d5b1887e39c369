{{- $name := include "btc-dask.name" . }}
{{- $ownCluster := include "btc-dask.ownCluster" . }}
{{- $workers := int .Values.workers }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "btc-dask.metadata" . | nindent 2 }}
spec:
  schedule: {{ .Values.schedule | quote }}
  timeZone: {{ .Values.timeZone | quote }}
  suspend: {{ .Values.suspend }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: {{ int64 .Values.startingDeadlineSeconds }}
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 3
  jobTemplate:
    metadata:
      labels:
        {{- include "btc-dask.selector" . | nindent 8 }}
    spec:
      activeDeadlineSeconds: {{ int64 .Values.activeDeadlineSeconds }}
      {{- if $ownCluster }}
      # Pod 0 runs the scheduler and the command. When it succeeds, or any pod runs out of retries, the rest are removed.
      completionMode: Indexed
      completions: {{ add $workers 1 }}
      parallelism: {{ add $workers 1 }}
      successPolicy:
        rules:
          - succeededIndexes: "0"
      backoffLimitPerIndex: {{ int .Values.retries }}
      maxFailedIndexes: 0
      {{- else }}
      backoffLimit: {{ int .Values.retries }}
      {{- end }}
      podFailurePolicy:
        rules:
          - action: Ignore
            onPodConditions:
              - type: DisruptionTarget
                status: "True"
          - action: FailJob # A wrong call.
            onExitCodes: {containerName: btc-dask, operator: In, values: [2]}
          {{- if $ownCluster }}
          - action: Ignore # A worker whose scheduler went away, through no fault of its own.
            onExitCodes: {containerName: btc-dask, operator: In, values: [75]}
          {{- end }}
      template:
        metadata:
          labels:
            {{- toYaml (merge (include "btc-dask.selector" . | fromYaml) (.Values.podLabels | default dict)) | nindent 12 }}
          {{- with .Values.podAnnotations }}
          annotations:
            {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          restartPolicy: Never
          {{- if $ownCluster }}
          subdomain: {{ $name | quote }}
          {{- end }}
          serviceAccountName: {{ .Values.serviceAccount.name | default $name | quote }}
          automountServiceAccountToken: false
          enableServiceLinks: false # A Service named dask-... would otherwise set Dask's options.
          securityContext:
            {{- toYaml .Values.podSecurityContext | nindent 12 }}
          {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
          {{- with get $.Values $key }}
          {{ $key }}:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
          containers:
            - name: btc-dask
              {{- with .Values.image }}
              image: {{ printf "%s:%s%s" .repository (.tag | default $.Chart.AppVersion) (.digest | empty | ternary "" (printf "@%s" .digest)) | quote }}
              {{- end }}
              imagePullPolicy: {{ .Values.image.pullPolicy }}
              command: [btc-dask]
              args:
                {{- if $ownCluster }}
                - member
                - --leader=$(JOB_NAME)-0.{{ $name }}.{{ .Release.Namespace }}.svc:8786
                - --pods={{ $workers }}
                {{- else }}
                - index
                {{- end }}
                {{- if .Values.scheduler }}
                - {{ include "btc-dask.literal" (printf "--scheduler=%s" .Values.scheduler) }}
                - --workers={{ max $workers 1 }}
                {{- else }}
                - --workers={{ include "btc-dask.cpus" . }}
                - --memory={{ .Values.resources.limits.memory }}
                {{- end }}
                {{- if $ownCluster }}
                - index
                {{- end }}
                - --json
                {{- range concat (.Values.args | default list) (list "--" .Values.source .Values.index) }}
                - {{ include "btc-dask.literal" . }}
                {{- end }}
              env:
                - name: JOB_NAME
                  valueFrom:
                    fieldRef:
                      fieldPath: metadata.labels['batch.kubernetes.io/job-name']
                {{- with .Values.env }}
                {{- toYaml . | nindent 16 }}
                {{- end }}
              {{- with compact (list .Values.credentialsSecret (include "btc-dask.clusterKeySecret" .)) }}
              envFrom:
                {{- range . }}
                - secretRef:
                    name: {{ . | quote }}
                {{- end }}
              {{- end }}
              resources:
                {{- toYaml .Values.resources | nindent 16 }}
              terminationMessagePolicy: FallbackToLogsOnError
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                {{- toYaml (prepend (.Values.volumeMounts | default list) (dict "name" "tmp" "mountPath" "/tmp")) | nindent 16 }}
          volumes:
            {{- toYaml (prepend (.Values.volumes | default list) (dict "name" "tmp" "emptyDir" dict)) | nindent 12 }}
