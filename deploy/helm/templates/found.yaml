{{- $name := include "fencepost.name" . }}
{{- $revision := include "fencepost.revision" . }}
{{- $command := list "fencepost" "chart" "found" $name $revision }}
{{- range $flag := list "again" "from" "grace" }}
{{- with get $.Values.found $flag }}{{ $command = append $command (printf "--%s=%v" $flag .) }}{{ end }}
{{- end }}
{{- range .Values.found.gone }}{{ $command = append $command (print "--gone=" .) }}{{ end }}
{{- if not .Values.found.enabled }}
{{- if or .Values.found.from .Values.found.again }}{{ fail "clear found.from and found.again, or set found.enabled" }}{{ end }}
{{- $command = append $command "--no-may-found" }}
{{- end }}
{{- $pod := dict "root" . "component" "found" "account" (print $name "-found") "command" $command "isJob" true "needsBackups" .Values.found.from }}
{{ include "fencepost.account" $pod }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $name }}-founded], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}  # this cannot be limited to a name
---
# Not a hook: with --wait, a hook would run only after the voters were ready, which needs it.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-found-{{ list $revision .Release.Revision | toJson | sha256sum | trunc 8 }}
  labels: {{- include "fencepost.labels" (list . "found") | nindent 4 }}
spec:
  backoffLimit: 1
  template: {{- include "fencepost.adminPod" $pod | nindent 4 }}
{{- if or .Values.found.from .Values.found.again }}
---
# Helm waits only for a hook, so the same job runs as one too. If the restore failed, so does Helm.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-check-{{ $revision }}
  labels: {{- include "fencepost.labels" (list . "found") | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template: {{- include "fencepost.adminPod" $pod | nindent 4 }}
{{- end }}
