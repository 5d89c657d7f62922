# Slurm nodes as OpenStack servers. Copy this folder's files to /etc/ebb.
pools:
  batch:
    probe: {type: slurm}           # serves the partitions that hold the nodes below
    scaler:
      type: command
      start: [./openstack.sh, start, "{name}", "{shape}"]
      stop: [./openstack.sh, stop, "{name}"]
      list: [./openstack.sh, list]
      env:
        OS_CLOUD: hpc              # an entry of /etc/openstack/clouds.yaml
        IMAGE: slurm-node          # starts slurmd as it boots
        NETWORK: cluster
    max: 20
    scale_up: {boot_timeout: 10m}
    scale_down: {grace: 5m}
    shapes:                        # named after their flavors; sizes and features come from Slurm
      m1.small: {nodes: "small-[1-16]", price: 0.08}
      m1.xlarge: {nodes: "big-[1-4]", price: 0.9, max: 2}
