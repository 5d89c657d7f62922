#!/usr/bin/env bash
# isolated.sh COMMAND...: runs it with a network, mounts and processes of its own, so that ports never clash, no
# traffic leaves, and nothing that it starts outlives it. Needs root.
set -euo pipefail

if [[ ${EBB_ISOLATED:-} ]]; then
  ip link set lo up
  # Slurm resolves even 127.0.0.1 only where there is a second IPv4 address.
  ip address add 127.0.0.2/8 dev lo
  # Not exec: as process 1, this shell reaps the orphans.
  "$@"
  exit
fi
PATH=${EBB_TOOLS:-/opt/ebb-dev}/python/bin:${EBB_TOOLS:-/opt/ebb-dev}/kubernetes/bin:$PATH:/usr/sbin:/sbin
EBB_ISOLATED=1 exec unshare --net --pid --mount-proc --kill-child "$BASH" "$0" "$@"
