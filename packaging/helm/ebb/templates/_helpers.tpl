{{- define "ebb.labels" -}}
app.kubernetes.io/name: ebb
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{/* Of objects outside the release's namespace. */}}
{{- define "ebb.fullName" -}}
{{ .Release.Namespace }}-{{ .Release.Name }}
{{- end }}

{{- define "ebb.files" -}}
{{- $policy := deepCopy .Values.policy }}
{{- range $name, $pool := $policy.pools }}
{{- if not $pool }}
{{- $_ := unset $policy.pools $name }}
{{- else if and (hasKey $pool.probe "discover") (not (dig "discover" "namespaces" nil $pool.probe)) }}
{{- $_ := set $pool.probe "discover" (merge (dict "namespaces" $.Values.namespaces) $pool.probe.discover) }}
{{- end }}
{{- end }}
{{- $_ := set $policy "name" (default .Release.Name $policy.name) }}
{{- $_ := set $policy "metrics" ":9477" }}
{{- toYaml (merge (dict "ebb.yaml" (toYaml $policy)) .Values.files) }}
{{- end }}

{{/* The rules of the named roles, without those that only a daemon outside Kubernetes needs. */}}
{{- define "ebb.rules" -}}
{{- $rules := list }}
{{- range splitList "\n---\n" (.root.Files.Get "files/rbac.yaml") }}
{{- $role := fromYaml . }}
{{- if has $role.metadata.name $.roles }}
{{- range $role.rules }}
{{- if not (has "services/proxy" .resources) }}{{ $rules = append $rules . }}{{ end }}
{{- end }}
{{- end }}
{{- end }}
{{- toYaml $rules }}
{{- end }}

{{/* An account called .name, with .rules in each namespace. */}}
{{- define "ebb.account" -}}
{{- $space := .root.Release.Namespace }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .name }}, namespace: {{ $space }}, annotations: {{ toJson .annotations }}}
{{- range .root.Values.namespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $space }}-{{ $.name }}, namespace: {{ quote . }}, annotations: {{ toJson $.annotations }}}
rules: {{- $.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $space }}-{{ $.name }}, namespace: {{ quote . }}, annotations: {{ toJson $.annotations }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $space }}-{{ $.name }}}
subjects: [{kind: ServiceAccount, name: {{ $.name }}, namespace: {{ $space }}}]
{{- end }}
{{- end }}

{{/* What the daemon's pod and the clean-up's have in common. Their account and ConfigMap are called .name. */}}
{{- define "ebb.pod" -}}
{{- $values := .root.Values -}}
serviceAccountName: {{ .name }}
enableServiceLinks: false
imagePullSecrets: {{ toJson $values.imagePullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
volumes: {{ toJson (concat (list (dict "name" "policy" "configMap" (dict "name" .name))) .volumes $values.volumes) }}
containers:
  - name: ebb
    image: {{ $values.image }}
    imagePullPolicy: {{ $values.imagePullPolicy }}
    command: {{ toJson (prepend .arguments $values.program) }}
    env: {{ toJson $values.env }}
    resources: {{ toJson $values.resources }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts: {{ toJson (concat (list (dict "name" "policy" "mountPath" "/etc/ebb")) .mounts $values.volumeMounts) }}
{{- end }}
