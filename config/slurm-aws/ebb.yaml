# Slurm nodes as EC2 instances. Copy this folder's files to /etc/ebb.
pools:
  batch:
    probe: {type: slurm}
    scaler:
      type: command
      start: [./aws.sh, start, "{name}", "{shape}"]
      stop: [./aws.sh, stop, "{name}"]
      list: [./aws.sh, list]
      env:
        AWS_DEFAULT_REGION: eu-central-1
        LAUNCH_TEMPLATE: slurm-node   # its user data starts `slurmd -N` with the instance's Name tag
    max: 50
    spare: 1                          # one idle node, so that the next job starts at once
    scale_up: {per_minute: 60}
    max_age: 7d
    shapes:                           # named after their instance types
      c6i.large: {nodes: "small-[1-16]", price: 0.097}
      c6i.4xlarge: {nodes: "big-[1-4]", price: 0.776}
