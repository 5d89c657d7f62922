# Dask workers as EC2 instances, spot where there are any. Copy this folder's files to /etc/ebb; see docs/ec2.md.
name: head   # on each instance, so it must outlast this machine
pools:
  dask:
    probe: {type: dask, url: "http://127.0.0.1:8787"}
    scaler:
      type: ec2
      region: eu-central-1
      launch_template: dask-worker
      instance_types: [m6i.large, m6a.large]
      subnets: [subnet-0a, subnet-0b]
      markets: [spot, on_demand]
      user_data: dask-worker.sh
    max: 100
    shapes:
      default: {price: 0.115}   # on demand. Its size comes from EC2
