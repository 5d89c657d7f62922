# ebb inside Kubernetes, scaling each Dask cluster in the namespace `dask`. Apply rbac.yaml first.
apiVersion: v1
kind: Namespace
metadata: {name: ebb}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ebb, namespace: ebb}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ebb, namespace: ebb}
data:
  ebb.yaml: |
    name: ebb
    metrics: ":9477"
    pools:
      clusters:
        probe:
          type: dask
          discover: {namespaces: [dask]}
        scaler: {type: kubernetes}
        max: 20
        max_per_cluster: 10
        scale_down: {grace: 5m}
        shapes:
          default: {cores: 1, memory: 4GiB}
---
# Repeat these two for each namespace in the policy. With `cleanup`, bind ebb-cleanup too.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ebb-discover, namespace: dask}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-discover}
subjects: [{kind: ServiceAccount, name: ebb, namespace: ebb}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ebb-workers, namespace: dask}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-workers}
subjects: [{kind: ServiceAccount, name: ebb, namespace: ebb}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: ebb-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: ebb-nodes}
subjects: [{kind: ServiceAccount, name: ebb, namespace: ebb}]
---
# The ledger. Without it ebb would still find its workers again, but not what they have cost.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: ebb, namespace: ebb}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ebb, namespace: ebb}
spec:
  replicas: 1
  strategy: {type: Recreate}   # one daemon at a time
  selector: {matchLabels: {app.kubernetes.io/name: ebb}}
  template:
    metadata: {labels: {app.kubernetes.io/name: ebb}}
    spec:
      serviceAccountName: ebb
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: ebb
          image: localhost/ebb   # where you pushed the image of packaging/Containerfile
          command: [ebb, run]
          ports: [{name: metrics, containerPort: 9477}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 10, failureThreshold: 6}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/ebb, readOnly: true}
            - {name: state, mountPath: /var/lib/ebb}
      volumes:
        - {name: policy, configMap: {name: ebb}}
        - {name: state, persistentVolumeClaim: {claimName: ebb}}
