#!/usr/bin/env bash
# ebb's start, stop and list commands for OpenStack. Needs IMAGE and NETWORK, and openstack's own credentials.
#
#   openstack.sh start NAME FLAVOR | stop NAME | list
set -euo pipefail
shopt -s inherit_errexit

# Only servers with this tag are ever listed or deleted.
tag=ebb-$EBB_OWNER-$EBB_POOL
nova() { openstack --os-compute-api-version 2.52 server "$@"; }
servers() { nova list --tags "$tag" --format value --column ID --column Name; }
ids_of() { servers | awk -v name="$1" '$2 == name { print $1 }'; }

start() {
  local reply
  if ! reply=$(nova create --wait --tag "$tag" --image "$IMAGE" --network "$NETWORK" --flavor "$2" -- "$1" 2>&1); then
    # A server that found no host stays, in error, with the cause in its fault. ebb's stop deletes it.
    for id in $(ids_of "$1"); do reply+=" $(nova show --format value --column fault "$id")"; done
    echo "$reply" >&2
    case $reply in
      *"No valid host"* | *"Quota exceeded"*) exit 75 ;;
      *"HTTP 429"*) exit 76 ;;
      *) exit 1 ;;
    esac
  fi
  # Without the networks' names, which may look like addresses. Clients print {'NAME': ['IP']}, or NAME=IP.
  reply=$(nova show --format value --column addresses "$(ids_of "$1")" | sed -E "s/'[^']*': |\"[^\"]*\": //g; s/(^|; )[^;]*=/ /g")
  [[ $reply =~ ([0-9]+\.){3}[0-9]+ ]]
  echo "$1 address=${BASH_REMATCH[0]}"
}

stop() {
  local ids id
  ids=$(ids_of "$1")
  for id in $ids; do nova delete --wait "$id"; done
}

case $1 in
  start | stop) "$@" ;;
  list) servers | awk '{ print $2 }' ;;
  *) exit 2 ;;
esac
