{{- if .Values.admin.enabled }}
{{- $labels := include "fencepost.labels" (list . "admin") }}
{{- $roles := include "fencepost.secret" (list . "client") | empty | ternary (list "admin") (list "admin" "client") }}
{{- $pod := dict "root" . "component" "admin" "roles" $roles "command" (list "sleep" "infinity") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "fencepost.name" . }}-admin
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template: {{- include "fencepost.adminPod" $pod | nindent 4 }}
{{- end }}
