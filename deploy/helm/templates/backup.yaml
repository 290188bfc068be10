{{- with .Values.backup.schedule }}
{{- $name := include "fencepost.name" $ }}
{{- $save := printf "fencepost backup %s-$(date -u +%%Y%%m%%dT%%H%%M%%SZ).backup" $name }}
{{- $prune := printf "ls %s-????????T??????Z.backup | head -n -%d | xargs rm -f" $name (int $.Values.backup.keep) }}
{{- $command := list "sh" "-ec" (printf "%s; %s" $save $prune) }}
{{- $pod := dict "root" $ "component" "backup" "command" $command "isJob" true "needsBackups" true }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}-backup
  labels: {{- include "fencepost.labels" (list $ "backup") | nindent 4 }}
spec:
  schedule: {{ quote . }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: {{ int $.Values.backup.deadlineSeconds }}  # or one that hangs blocks the rest
      template: {{- include "fencepost.adminPod" $pod | nindent 8 }}
{{- end }}
