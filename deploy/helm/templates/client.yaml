apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fencepost.name" . }}
  labels: {{- include "fencepost.labels" (list . "settings") | nindent 4 }}
data:
  client.toml: | {{- include "fencepost.settings" (list . "client") | nindent 4 }}
  {{- /* Voters of 0.2.0's chart mount this ConfigMap, and must be able to restart until they are replaced. */}}
  {{- if include "fencepost.isFromEarlierChart" . }}
  {{- with lookup "v1" "ConfigMap" .Release.Namespace (include "fencepost.name" .) | dig "data" "voters.toml" "" }}
  voters.toml: {{ toJson . }}
  {{- end }}
  {{- end }}
