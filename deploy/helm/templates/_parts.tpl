{{- define "fencepost.name" -}}
{{- $name := .Release.Name -}}
{{- if not (contains "fencepost" $name) }}{{ $name = printf "%s-fencepost" $name }}{{ end -}}
{{- $name | replace "." "-" | trunc 45 | trimSuffix "-" -}}
{{- end }}

{{/* What follows a pod's name in its address. */}}
{{- define "fencepost.domain" -}}
{{ include "fencepost.name" . }}-voters.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{/* Followed by a dash and a role, it is the name in that role's certificate. */}}
{{- define "fencepost.identity" -}}
spiffe://{{ .Values.tls.trustDomain }}/ns/{{ .Release.Namespace }}/sa/{{ include "fencepost.name" . }}
{{- end }}

{{/* Takes a list of the root and a component. */}}
{{- define "fencepost.labels" -}}
app.kubernetes.io/name: fencepost
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The Secret of a role, if it has one. Takes a list of the root and the role. */}}
{{- define "fencepost.secret" -}}
{{- $root := first . -}}
{{- if get $root.Values.tls (printf "%sSecret" (last .)) -}}
{{ get $root.Values.tls (printf "%sSecret" (last .)) }}
{{- else if $root.Values.tls.issuer -}}
{{ include "fencepost.name" $root }}-{{ last . }}-tls
{{- else if ne (last .) "client" -}}
{{ fail "set tls.issuer to a cert-manager issuer, or else tls.voterSecret and tls.adminSecret" }}
{{- end -}}
{{- end }}

{{- define "fencepost.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{- define "fencepost.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A pod that acts as the admin. Takes a dict of root, command, and whether it needs backups. */}}
{{- define "fencepost.adminPod" -}}
{{- $client := include "fencepost.secret" (list .root "client") -}}
{{ include "fencepost.pod" .root }}
containers:
  - name: admin
    {{- include "fencepost.container" .root | nindent 4 }}
    command: {{ toJson .command }}
    workingDir: /backups
    env:
      - {name: FENCEPOST_CONFIG, value: /etc/fencepost/admin.toml}
    volumeMounts:
      - {name: settings, mountPath: /etc/fencepost, readOnly: true}
      - {name: admin, mountPath: /tls/admin, readOnly: true}
      {{- if $client }}
      - {name: client, mountPath: /tls/client, readOnly: true}
      {{- end }}
      - {name: backups, mountPath: /backups}
volumes:
  - name: settings
    configMap: {name: {{ include "fencepost.name" .root }}}
  - name: admin
    secret: {secretName: {{ include "fencepost.secret" (list .root "admin") | quote }}, defaultMode: 0440}
  {{- if $client }}
  - name: client
    secret: {secretName: {{ quote $client }}, defaultMode: 0440}
  {{- end }}
  - name: backups
    {{- if .needsBackups }}
    persistentVolumeClaim:
      claimName: {{ required "set backup.claim to the claim that holds backups" .root.Values.backup.claim | quote }}
    {{- else }}
    emptyDir: {}
    {{- end }}
{{- end }}
