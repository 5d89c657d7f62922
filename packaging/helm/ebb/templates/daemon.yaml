{{- $store := .Values.persistence }}
{{- $volumes := list }}
{{- if and $store.existingClaim .Values.standby }}{{ fail "a standby needs a volume of its own, so it cannot be used with existingClaim" }}{{ end }}
{{- if $store.existingClaim }}
{{- $volumes = list (dict "name" "state" "persistentVolumeClaim" (dict "claimName" $store.existingClaim)) }}
{{- else if not $store.enabled }}
{{- $volumes = list (dict "name" "state" "emptyDir" dict) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {{- include "ebb.files" . | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "ebb.labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "ebb.labels" . | nindent 4 }}
  ports: [{name: metrics, port: 9477}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: {{ .Release.Name }}}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ ternary 2 1 .Values.standby }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "ebb.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ebb.labels" . | nindent 8 }}
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "ebb.labels" . | nindent 20 }}
      {{- $mounts := list (dict "name" "state" "mountPath" "/var/lib/ebb") }}
      {{- include "ebb.pod" (dict "root" . "name" .Release.Name "arguments" (list "run" "--reload-on-change") "volumes" $volumes "mounts" $mounts) | nindent 6 }}
          ports: [{name: metrics, containerPort: 9477}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 10, failureThreshold: 6}
  {{- if not $volumes }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $store.size }}}}
        {{- with $store.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
  {{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels: {{- include "ebb.labels" . | nindent 6 }}
  endpoints: [{port: metrics}]
{{- end }}
