# ebb names and sizes the pod. All else passes through as it is.
kind: Pod
metadata:
  labels: {app: dask-worker}
spec:
  containers:
    - name: worker
      image: dask:latest   # your own image, with the same Dask as the scheduler
      args: [dask, worker, "{scheduler}", --death-timeout, "60"]
