{{- if .Values.admin.enabled }}
{{- $labels := include "fencepost.labels" (list . "admin") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fencepost.name" . }}-admin
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: 1
      {{- include "fencepost.adminPod" (dict "root" . "command" (list "sleep" "infinity")) | nindent 6 }}
{{- end }}
