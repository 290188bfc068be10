{{- $name := include "fencepost.name" . }}
{{- $labels := include "fencepost.labels" (list . "voter") }}
{{- $env := list (dict "name" "FENCEPOST_NAME" "valueFrom" (dict "fieldRef" (dict "fieldPath" "metadata.name"))) }}
{{- $command := list "fencepost" "serve" "/etc/fencepost/voter.toml" "--keep-quorum" }}
{{- $pod := dict "root" . "component" "voter" "roles" (list "voter") "command" $command "env" $env }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    fencepost/revision: {{ include "fencepost.revision" . | quote }}
spec:
  replicas: {{ .Values.voters }}
  serviceName: {{ $name }}-voters
  podManagementPolicy: Parallel  # none is ready until a majority runs
  {{- if include "fencepost.isFromEarlierChart" . }}
  {{- $live := lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
  {{- if ne (dig "status" "readyReplicas" 0 $live | int) (int .Values.voters) }}
  {{- fail "to upgrade from 0.2.0's chart, leave `voters` as it is, and have every voter ready" }}
  {{- end }}
  # A server-side apply can drop `rollingUpdate` only once it has set that itself.
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 0}}
  {{- else }}
  updateStrategy: {type: OnDelete, rollingUpdate: null}  # the steward replaces the pods
  {{- end }}
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata: {{- include "fencepost.podMetadata" $pod | nindent 6 }}
    spec:
      terminationGracePeriodSeconds: {{ int .Values.holdStopSeconds }}
      {{- include "fencepost.pod" $pod | nindent 6 }}
      {{- if not .Values.shareNodes }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- $labels | nindent 18 }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway  # or a node that has no zone could take no voter
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
        {{- end }}
      containers:
        - {{ include "fencepost.container" $pod | indent 10 | trim }}
            - {name: data, mountPath: /data}
          ports:
            - {name: clients, containerPort: 7400}
            - {name: peers, containerPort: 7401}
            - {name: metrics, containerPort: 7402}
          startupProbe:  # a damaged state is fetched before anything answers
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 900
            terminationGracePeriodSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 12
            terminationGracePeriodSeconds: 5  # a voter that is stuck does not hear SIGTERM
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson .Values.resources }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage.size }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- $labels | nindent 6 }}
