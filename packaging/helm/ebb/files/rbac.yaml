# The least rights for each use of ebb. docs/kubernetes.md says which to bind, and where.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-workers}      # the kubernetes scaler
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, create, delete, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-discover}     # finding, reading and protecting clusters
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [""], resources: [services/proxy, pods/portforward], verbs: [get, create]}  # only from outside
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch, create]}
  - {apiGroups: [kubernetes.dask.org], resources: [daskclusters, daskautoscalers], verbs: [list, watch]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-operator}     # scaling the Dask operator's clusters
rules:
  - {apiGroups: [kubernetes.dask.org], resources: [daskworkergroups], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-gateway}      # Dask Gateway's clusters, and the key of each
rules:
  - {apiGroups: [gateway.dask.org], resources: [daskclusters], verbs: [list, watch]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-cleanup}      # deleting discovered clusters
rules:
  - {apiGroups: [""], resources: [pods, services], verbs: [get, delete]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, delete]}
  - {apiGroups: [kubernetes.dask.org, gateway.dask.org], resources: [daskclusters], verbs: [get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-nodes}        # leaving cordoned nodes; bind it for the whole cluster
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: ebb-namespaces}   # namespace_selector; bind it for the whole cluster
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
