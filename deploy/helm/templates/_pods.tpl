{{/*
The parts that all pods share. Each takes a dict of root, component, and the roles that the pod has.

A pod's files of settings are in its own annotations, so that it never restarts with another revision's.
*/}}

{{- define "fencepost.podMetadata" -}}
{{- $files := dict }}
{{- range .roles }}
{{- $_ := set $files (printf "fencepost/%s.toml" .) (include "fencepost.settings" (list $.root .)) }}
{{- end -}}
labels: {{ merge (include "fencepost.labels" (list .root .component) | fromYaml) .root.Values.podLabels | toJson }}
annotations: {{- merge $files .root.Values.podAnnotations | toYaml | nindent 2 }}
{{- end }}

{{- define "fencepost.pod" -}}
{{- $values := .root.Values -}}
{{- if .account -}}
serviceAccountName: {{ .account }}
{{- else -}}
automountServiceAccountToken: false
{{- end }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
volumes:
  - name: settings
    downwardAPI:
      items:
        {{- range .roles }}
        - path: {{ . }}.toml
          fieldRef: {fieldPath: "metadata.annotations['fencepost/{{ . }}.toml']"}
        {{- end }}
  {{- range .roles }}
  - name: {{ . }}-tls
    projected:
      defaultMode: 0440
      sources:
        - secret:
            name: {{ include "fencepost.secret" (list $.root .) | quote }}
            {{- with $values.tls.trustBundle }}
            items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
        - configMap:
            name: {{ quote . }}
            items: [{key: {{ quote $values.tls.trustBundleKey }}, path: ca.crt}]
            {{- end }}
  {{- end }}
{{- end }}

{{/* Its dict also has the command, and a list of its own variables. */}}
{{- define "fencepost.container" -}}
{{- $values := .root.Values -}}
name: {{ .component }}
image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
command: {{ toJson .command }}
env: {{ concat .env $values.env | toJson }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: settings, mountPath: /etc/fencepost, readOnly: true}
  {{- range .roles }}
  - {name: {{ . }}-tls, mountPath: /tls/{{ . }}, readOnly: true}
  {{- end }}
{{- end }}

{{/* A pod that acts as the admin. Its dict may have an account, needsBackups, isJob and a probe. */}}
{{- define "fencepost.adminPod" -}}
{{- $config := dict "name" "FENCEPOST_CONFIG" "value" "/etc/fencepost/admin.toml" }}
{{- $pod := merge . (dict "roles" (list "admin") "env" (list $config)) -}}
metadata: {{- include "fencepost.podMetadata" $pod | nindent 2 }}
spec:
  restartPolicy: {{ if .isJob }}Never{{ else }}Always{{ end }}
  terminationGracePeriodSeconds: 1
  {{- include "fencepost.pod" $pod | nindent 2 }}
    - name: backups
      {{- if .needsBackups }}
      persistentVolumeClaim:
        claimName: {{ required "set backup.claim to the claim that holds backups" .root.Values.backup.claim | quote }}
      {{- else }}
      emptyDir: {}
      {{- end }}
  containers:
    - {{ include "fencepost.container" $pod | indent 6 | trim }}
        - {name: backups, mountPath: /backups}
      workingDir: /backups
      resources: {{ toJson .root.Values.admin.resources }}
      {{- with .probe }}
      readinessProbe: {{ toJson . }}
      {{- end }}
{{- end }}

{{/* A service account and its role. Takes a dict of root and component. Further rules follow it. */}}
{{- define "fencepost.account" -}}
{{- $name := printf "%s-%s" (include "fencepost.name" .root) .component }}
{{- $labels := include "fencepost.labels" (list .root .component) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .root.Release.Namespace }}}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
rules:
  - {apiGroups: [apps], resources: [statefulsets], resourceNames: [{{ include "fencepost.name" .root }}], verbs: [get]}
{{- end }}
