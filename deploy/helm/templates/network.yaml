{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $voters := include "fencepost.labels" (list $ "voter") }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "fencepost.name" $ }}
  labels: {{- $voters | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- $voters | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: clients}]
      from:
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ include "fencepost.namespaces" $ }}}
        {{- range .clientsFrom }}
        - {{ toJson . }}
        {{- end }}
    - ports: [{port: peers}]
      from:
        - podSelector:
            matchLabels: {{- $voters | nindent 14 }}
    - ports: [{port: metrics}]
      {{- with .metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}
