{{- $name := include "fencepost.name" . }}
{{- $labels := include "fencepost.labels" (list . "steward") }}
{{- $pods := list }}
{{- range until (int .Values.voters) }}{{ $pods = append $pods (printf "%s-%d" $name .) }}{{ end }}
{{- $spent := list }}
{{- range untilStep (int .Values.voters) 7 1 }}{{ $spent = append $spent (printf "data-%s-%d" $name .) }}{{ end }}
{{- $command := list "fencepost" "chart" "steward" $name (include "fencepost.revision" .) }}
{{- $probe := dict "httpGet" (dict "path" "/readyz" "port" 7402) "periodSeconds" 2 }}
{{- $pod := dict "root" . "component" "steward" "account" (print $name "-steward") "command" $command "probe" $probe }}
{{ include "fencepost.account" $pod }}
  - {apiGroups: [""], resources: [pods], resourceNames: {{ toJson $pods }}, verbs: [get, delete]}
  {{- with $spent }}
  - {apiGroups: [""], resources: [persistentvolumeclaims], resourceNames: {{ toJson . }}, verbs: [get, delete]}
  {{- end }}
---
# It is ready once every voter is up to date and ready, which is what `helm --wait` waits for.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-steward
  labels: {{- $labels | nindent 4 }}
spec:
  progressDeadlineSeconds: 3600
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  template: {{- include "fencepost.adminPod" $pod | nindent 4 }}
