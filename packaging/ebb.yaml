# ebb's policy. As it stands, it has no pool and starts nothing.
#
#   ebb init | sudo tee /etc/ebb/ebb.yaml   looks at this machine, and writes a first policy
#   sudo ebb check --connect                tries it
#   sudo systemctl reload-or-restart ebb    applies it
#
# `man 5 ebb.yaml` has every key, and /usr/share/ebb/examples a policy for each use.
# yaml-language-server: $schema=/usr/share/ebb/ebb.schema.json

pools:
#  notebooks:
#    probe: {type: dask, url: "http://127.0.0.1:8787"}
#    scaler: {type: process, command: [dask, worker, "{scheduler}"]}
#    max: 4
#    scale_down: {grace: 5m}
#    shapes:
#      default: {cores: 2, memory: 4GiB}
