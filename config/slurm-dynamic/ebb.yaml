# Owned nodes first, and rented dynamic nodes for work that has waited. Slurm is reached through slurmrestd.
pools:
  batch:
    probe:
      type: slurm
      url: http://head.example:6820
      token_file: slurm-jwt
    max: 60
    shapes:
      owned:
        nodes: "node-[01-20]"
        scaler: {type: command, start: [/etc/ebb/power, "on", "{name}"], stop: [/etc/ebb/power, "off", "{name}"]}
      rented:
        cores: 16
        memory: 60GiB
        price: 0.8
        scale_up: {grace: 10m}
        scaler:
          type: command
          # The machine takes {name} as its host name, and runs: slurmd -Z --conf "CPUs=16 RealMemory=61440 Feature=rented"
          start: [/etc/ebb/rent, start, "{name}", "{cores}", "{memory_mib}"]
          stop: [/etc/ebb/rent, stop, "{name}"]
          list: [/etc/ebb/rent, list]
