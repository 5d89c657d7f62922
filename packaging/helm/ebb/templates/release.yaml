{{- /* Once the daemon is gone, nothing else would lift its protection, and no node could be drained. */}}
{{- $name := printf "%s-release" .Release.Name }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $rules := `- {apiGroups: [""], resources: [pods], verbs: [list, patch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch, delete]}` }}
{{ include "ebb.account" (dict "root" . "name" $name "rules" $rules "annotations" $hook) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}, annotations: {{ toJson $hook }}}
data: {{- include "ebb.files" . | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $name }}, annotations: {{ toJson (merge (dict "helm.sh/hook-weight" "1") $hook) }}}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      {{- include "ebb.pod" (dict "root" . "name" $name "arguments" (list "release") "volumes" list "mounts" list) | nindent 6 }}
