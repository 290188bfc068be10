{{- $name := include "fencepost.name" . }}
{{- $domain := include "fencepost.domain" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "fencepost.labels" (list . "settings") | nindent 4 }}
data:
  voters.toml: |
    cluster = "{{ $name }}"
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
    {{- $host := printf "%s-%d.%s" $name . $domain }}
    {{ $name }}-{{ . }} = { clients = "{{ $host }}:7400", peers = "{{ $host }}:7401", metrics_port = 7402 }
    {{- end }}

    [tls]
    authority = "/tls/voter/ca.crt"
    certificate = "/tls/voter/tls.crt"
    key = "/tls/voter/tls.key"

    [history]
    {{- range $setting, $value := .Values.history }}
    {{ $setting }} = {{ if kindIs "string" $value }}{{ toJson $value }}{{ else }}{{ int64 $value }}{{ end }}
    {{- end }}
    {{- $voter := dict "match" (printf "%s-voter" (include "fencepost.identity" .)) "role" "voter" }}
    {{- $admin := dict "match" (printf "%s-admin" (include "fencepost.identity" .)) "role" "admin" }}
    {{- $others := dict "match" (printf "spiffe://%s/ns/{tenant}/sa/*" .Values.tls.trustDomain) "role" "client" }}
    {{- range concat .Values.identities (list $voter $admin $others) }}

    [[identities]]
    {{- range $setting, $value := . }}
    {{ $setting }} = {{ toJson $value }}
    {{- end }}
    {{- end }}
  {{- range $role := list "admin" "client" }}
  {{ $role }}.toml: |
    cluster = "{{ $name }}"

    [voters]
    {{- range until (int $.Values.voters) }}
    {{ $name }}-{{ . }} = "{{ $name }}-{{ . }}.{{ $domain }}:7400"
    {{- end }}

    [tls]
    authority = "/tls/{{ $role }}/ca.crt"
    certificate = "/tls/{{ $role }}/tls.crt"
    key = "/tls/{{ $role }}/tls.key"
  {{- end }}
