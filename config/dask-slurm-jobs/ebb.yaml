# Dask workers as Slurm jobs, on nodes that ebb powers on as those jobs wait.
pools:
  analysis:
    probe:
      type: dask
      url: http://127.0.0.1:8787
      token_file: dask-token        # for ebb's Dask plugin, with which a busy worker can be drained
    scaler:
      type: slurm_job
      user: dask                    # allow it with: install -D /dev/null /etc/ebb/users/dask
      command: [dask, worker, "{scheduler}", --nworkers, "4"]
      options: [--partition=main, "--output=/scratch/dask/{name}.log"]
      time_limit: 4h                # workers are replaced before it
    max: 10
    min_while_connected: 1          # so that a client can scatter at once
    shapes:
      default: {cores: 16, memory: 60GiB}

  nodes:
    probe: {type: slurm}
    scaler:
      type: command
      start: [/etc/slurm/resume, "{hostlist}"]    # a ResumeProgram and a SuspendProgram, as they are
      stop: [/etc/slurm/suspend, "{hostlist}"]
    max: 10
    shapes:
      big: {nodes: "big-[1-10]", price: 0.9}
