# Slurm nodes as EC2 instances, spot where there are any. Copy this folder's files to /etc/ebb; see docs/ec2.md.
name: head   # on each instance, so it must outlast this machine
pools:
  batch:
    probe: {type: slurm}
    scaler:
      type: ec2
      region: eu-central-1
      launch_template: slurm-node     # the image, security group and instance profile
      subnets: [subnet-0a, subnet-0b] # tried in turn
      markets: [spot, on_demand]
      user_data: slurm-node.sh
    max: 50
    max_age: 7d
    shapes:                           # prices are on demand; a spot hour costs what EC2 says
      small:
        nodes: "small-[1-16]"
        price: 0.097
        scaler: {instance_types: [c6i.large, c6a.large]}
      big:
        nodes: "big-[1-4]"
        price: 0.776
        scaler: {instance_types: [c6i.4xlarge]}
