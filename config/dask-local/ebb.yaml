# Dask workers as processes on this machine. Under systemd, each is a unit of its own.
pools:
  notebooks:
    probe:
      type: dask
      url: http://127.0.0.1:8787   # the scheduler's dashboard
    scaler:
      type: process
      # ebb adds --name, --nthreads and --memory-limit.
      command: [dask, worker, "{scheduler}", --no-dashboard]
    max: 8
    scale_down: {grace: 5m}        # how long a worker may idle
    shapes:
      default: {cores: 2, memory: 4GiB}
