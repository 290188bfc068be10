{{/* The file of a role. Takes a list of the root and the role. */}}
{{- define "fencepost.settings" -}}
{{- $role := last . }}
{{- with first . -}}
cluster = "{{ include "fencepost.name" . }}"
{{ include (eq $role "voter" | ternary "fencepost.voterSettings" "fencepost.callerSettings") . }}

[tls]
authority = "/tls/{{ $role }}/ca.crt"
certificate = "/tls/{{ $role }}/tls.crt"
key = "/tls/{{ $role }}/tls.key"
{{ end }}
{{- end }}

{{- define "fencepost.callerSettings" }}
{{- $name := include "fencepost.name" . }}
[voters]
{{- range until (int .Values.voters) }}
{{ $name }}-{{ . }} = "{{ $name }}-{{ . }}.{{ include "fencepost.domain" $ }}:7400"
{{- end }}
{{- end }}

{{- define "fencepost.voterSettings" -}}
{{- $name := include "fencepost.name" . -}}
data = "/data/{name}"
without_features = {{ toJson .Values.withoutFeatures }}
{{- with .Values.electionTimeout }}
election_timeout = {{ toJson . }}
{{- end }}
{{- with .Values.revoked }}
revoked = {{ toJson . }}
{{- end }}

[members]
{{- range until (int .Values.voters) }}
{{- $host := printf "%s-%d.%s" $name . (include "fencepost.domain" $) }}
{{ $name }}-{{ . }} = { clients = "{{ $host }}:7400", peers = "{{ $host }}:7401", metrics_port = 7402 }
{{- end }}

[history]
{{- range $setting, $value := .Values.history }}
{{ $setting }} = {{ if kindIs "string" $value }}{{ toJson $value }}{{ else }}{{ int64 $value }}{{ end }}
{{- end }}
{{- $rules := .Values.identities }}
{{- range list "voter" "admin" }}
{{- $rules = append $rules (dict "match" (printf "%s-%s" (include "fencepost.identity" $) .) "role" .) }}
{{- end }}
{{- range include "fencepost.namespaces" . | fromJsonArray }}
{{- $accounts := printf "spiffe://%s/ns/%s/sa/*" $.Values.tls.trustDomain . }}
{{- $rules = append $rules (dict "match" $accounts "role" "client" "tenant" .) }}
{{- end }}
{{- range $rules }}

[[identities]]
{{- range $setting, $value := . }}
{{ $setting }} = {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{/* Those whose service accounts are clients, as JSON. */}}
{{- define "fencepost.namespaces" -}}
{{ prepend .Values.namespaces .Release.Namespace | uniq | toJson }}
{{- end }}
