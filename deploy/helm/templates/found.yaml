{{- /* Not a hook: with --wait, a hook would run only after the voters were ready, which needs it. */}}
{{- if and .Release.IsInstall .Values.found.enabled }}
{{- if not (has (int .Values.voters) (list 1 3 5)) }}{{ fail "a cluster is founded with 1, 3 or 5 voters" }}{{ end }}
{{- $command := list "fencepost" "found" "--timeout=10m" }}
{{- with .Values.found.from }}
{{- $command = append $command (print "--from=" .) }}
{{- with $.Values.found.grace }}{{ $command = append $command (print "--grace=" .) }}{{ end }}
{{- range $.Values.found.gone }}{{ $command = append $command (print "--gone=" .) }}{{ end }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "fencepost.name" . }}-found
  labels: {{- include "fencepost.labels" (list . "found") | nindent 4 }}
spec:
  template:
    metadata:
      labels: {{- include "fencepost.labels" (list . "found") | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "fencepost.adminPod" (dict "root" . "command" $command "needsBackups" .Values.found.from) | nindent 6 }}
{{- end }}
