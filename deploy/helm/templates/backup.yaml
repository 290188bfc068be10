{{- with .Values.backup.schedule }}
{{- $name := include "fencepost.name" $ }}
{{- $save := printf "fencepost backup %s-$(date -u +%%Y%%m%%dT%%H%%M%%SZ).backup" $name }}
{{- $prune := printf "ls %s-????????T??????Z.backup | head -n -%d | xargs rm -f" $name (int $.Values.backup.keep) }}
{{- $command := list "sh" "-ec" (printf "%s; %s" $save $prune) }}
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
      template:
        metadata:
          labels: {{- include "fencepost.labels" (list $ "backup") | nindent 12 }}
        spec:
          restartPolicy: Never
          {{- include "fencepost.adminPod" (dict "root" $ "command" $command "needsBackups" true) | nindent 10 }}
{{- end }}
