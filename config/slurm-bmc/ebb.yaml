# Your own machines, switched through their BMCs. Copy this folder's files to /etc/ebb; see docs/owned-machines.md.
pools:
  batch:
    probe: {type: slurm}
    scaler:
      type: command
      start: [./bmc.sh, start, "{name}"]
      stop: [./bmc.sh, stop, "{name}"]
      env:
        BMC_PROTOCOL: ipmi                  # or redfish
        BMC_TABLE: bmcs.csv
        BMC_USER: ebb
        BMC_PASSWORD: {file: bmc-password}  # root:ebb, mode 640
    max: 16
    scale_up: {spacing: 2s, boot_timeout: 15m}
    scale_down: {spacing: 2s, grace: 30m}
    shapes:
      small: {nodes: "small-[1-16]", watts: 250}
