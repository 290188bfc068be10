{{- $name := include "fencepost.name" . }}
{{- $voters := include "fencepost.labels" (list . "voter") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-voters
  labels: {{- $voters | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # voters must find each other to become ready
  selector: {{- $voters | nindent 4 }}
  ports:
    - {name: clients, port: 7400}
    - {name: peers, port: 7401}
    - {name: metrics, port: 7402}
---
# Any ready voter, for unary gRPC calls.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "fencepost.labels" (list . "clients") | nindent 4 }}
spec:
  selector: {{- $voters | nindent 4 }}
  ports:
    - {name: clients, port: 7400}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ merge (fromYaml $voters) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- $voters | nindent 6 }}
  endpoints:
    - port: metrics
      relabelings:
        - {targetLabel: job, replacement: fencepost}  # as the alerts expect
        - {targetLabel: instance, sourceLabels: [namespace, pod], separator: /}  # outlives an address
{{- end }}
