# Dask workers as pods, for one scheduler.
pools:
  pipeline:
    probe:
      type: dask
      url: http://dask.example:8787
      scheduler: tcp://dask.example:8786   # what the pods dial
    scaler:
      type: kubernetes
      kubeconfig: kubeconfig               # leave it out when ebb runs in a pod
      namespace: dask
      template: worker-template.yaml
    max: 200
    scale_up: {boot_timeout: 15m}          # time for a node autoscaler to add a node
    shapes:
      default: {cores: 4, memory: 16GiB}   # sets requests, limits, --nthreads and --memory-limit
