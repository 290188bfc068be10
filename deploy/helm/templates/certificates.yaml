{{- $name := include "fencepost.name" . }}
{{- range $role := list "voter" "admin" "client" }}
{{- if and $.Values.tls.issuer (not (get $.Values.tls (printf "%sSecret" $role))) }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-{{ $role }}
  labels: {{- include "fencepost.labels" (list $ $role) | nindent 4 }}
spec:
  secretName: {{ include "fencepost.secret" (list $ $role) }}
  issuerRef:
    name: {{ quote $.Values.tls.issuer }}
    kind: {{ quote $.Values.tls.issuerKind }}
    group: {{ quote $.Values.tls.issuerGroup }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  commonName: {{ $name }}-{{ $role }}  # some issuers need one; the name is cut to fit its 64 bytes
  uris: ["{{ include "fencepost.identity" $ }}-{{ $role }}"]
  {{- if eq $role "voter" }}
  usages: [digital signature, server auth, client auth]
  dnsNames:
    - "*.{{ include "fencepost.domain" $ }}"
    - {{ $name }}.{{ $.Release.Namespace }}.svc.{{ $.Values.clusterDomain }}
    - {{ $name }}.{{ $.Release.Namespace }}.svc
  {{- else }}
  usages: [digital signature, client auth]
  {{- end }}
{{- end }}
{{- end }}
