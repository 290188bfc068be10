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

{{/* Changes with the values and the chart. Unlike Helm's own number, it does under `helm template`. */}}
{{- define "fencepost.revision" -}}
{{ list .Values .Chart.Version | toJson | sha256sum | trunc 8 }}
{{- end }}

{{/* Not empty in the one upgrade that finds the StatefulSet of 0.2.0's chart. */}}
{{- define "fencepost.isFromEarlierChart" -}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (include "fencepost.name" .) }}
{{- if not (dig "metadata" "annotations" "fencepost/revision" "" .) }}yes{{ end }}
{{- end }}
{{- end }}
