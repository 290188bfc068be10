{{- $command := list "sh" "-ec" "fencepost status; fencepost verify" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "fencepost.name" . }}-test-{{ include "fencepost.revision" . }}
  labels: {{- include "fencepost.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template: {{- include "fencepost.adminPod" (dict "root" . "component" "test" "command" $command "isJob" true) | nindent 4 }}
