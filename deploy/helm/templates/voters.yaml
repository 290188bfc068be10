{{- $name := include "fencepost.name" . }}
{{- $labels := include "fencepost.labels" (list . "voter") }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
spec:
  replicas: {{ .Values.voters }}
  serviceName: {{ $name }}-voters
  podManagementPolicy: Parallel  # none is ready until a majority runs
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        # A voter reads its file only at start.
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum }}
    spec:
      {{- include "fencepost.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- $labels | nindent 14 }}
      containers:
        - name: voter
          {{- include "fencepost.container" . | nindent 10 }}
          command: [fencepost, serve, /etc/fencepost/voters.toml]
          env:
            - name: FENCEPOST_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports:
            - {name: clients, containerPort: 7400}
            - {name: peers, containerPort: 7401}
            - {name: metrics, containerPort: 7402}
          startupProbe:  # a damaged state is fetched before anything answers
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 12
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/fencepost, readOnly: true}
            - {name: voter, mountPath: /tls/voter, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: {{ $name }}}
        - name: voter
          secret: {secretName: {{ include "fencepost.secret" (list . "voter") | quote }}, defaultMode: 0440}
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
