{{- $roles := list "ebb-discover" }}
{{- range .Values.policy.pools }}
{{- if and . .scaler }}{{ $roles = append $roles "ebb-workers" }}{{ end }}
{{- if and . .scaler $.Values.operator }}{{ $roles = append $roles "ebb-operator" }}{{ end }}
{{- if and . .cleanup }}{{ $roles = append $roles "ebb-cleanup" }}{{ end }}
{{- end }}
{{- if .Values.gateway }}{{ $roles = append $roles "ebb-gateway" }}{{ end }}
{{- $rules := include "ebb.rules" (dict "root" . "roles" $roles) }}
{{ include "ebb.account" (dict "root" . "name" .Release.Name "rules" $rules "annotations" dict) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ include "ebb.fullName" . }}}
rules: {{- include "ebb.rules" (dict "root" . "roles" (list "ebb-nodes")) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ include "ebb.fullName" . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "ebb.fullName" . }}}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}]
