# Dask workers on machines that your own commands manage, for a scheduler behind an HTTPS proxy.
pools:
  pipeline:
    probe:
      type: dask
      url: https://dask.example/team-a      # with the dashboard's prefix
      token_file: dask-token                # sent as "Authorization: Bearer"
      scheduler: tcp://dask.example:8786    # what workers dial, and ebb to drain them
      give_up_after: 1h                     # stop the machines of a scheduler that stays silent
    scaler:
      type: command
      # The machine must run: dask worker {scheduler} --name {name} --nthreads {cores}
      start: [/etc/ebb/start-worker, "{name}", "{scheduler}", "{cores}"]
      stop: [/etc/ebb/stop-worker, "{name}"]
      list: [/etc/ebb/list-workers]
    max: 40
    scale_up: {grace: 5s}                   # no machine for work that is over in a moment
    shapes:
      default: {cores: 8, memory: 32GiB, price: 0.4}
