apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fencepost.name" . }}
  labels: {{- include "fencepost.labels" (list . "settings") | nindent 4 }}
data:
  client.toml: | {{- include "fencepost.settings" (list . "client") | nindent 4 }}
