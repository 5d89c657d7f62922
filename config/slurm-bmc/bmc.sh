#!/usr/bin/env bash
# ebb's start and stop commands for a machine with a BMC. docs/owned-machines.md lists its variables.
#
#   bmc.sh start|stop NODE
set -euo pipefail
shopt -s inherit_errexit

die() { echo "$*" >&2; exit 1; }

# Rows for other nodes, a title and a header are passed over.
address_of() {
  sed '1s/^\xef\xbb\xbf//' "$BMC_TABLE" | tr ',;"\r' ' ' |
    awk -v node="$1" 'tolower($1) == tolower(node) && NF > 1 && !seen[$2]++ { print $2 }'
}

ipmi() {
  local options port=623
  read -ra options <<<"${IPMITOOL_OPTIONS:-}"
  [[ ! $bmc =~ :([0-9]+)$ ]] || port=${BASH_REMATCH[1]}
  IPMI_PASSWORD=$BMC_PASSWORD ipmitool -I lanplus -H "${bmc%:*}" -p "$port" -U "$BMC_USER" -E -N 1 -R 2 "${options[@]}" chassis power "$1"
}
ipmi_state() { ipmi status | awk '{ print $NF }'; }
ipmi_switch() { ipmi "$1" >/dev/null; }

# The password goes through a pipe, since any user can read a process's arguments.
redfish() {
  local login
  login=$(printf %s "$BMC_USER:$BMC_PASSWORD" | base64 --wrap=0)
  curl --silent --show-error --fail --location --post301 --post302 --max-time 20 \
    --header @- "https://${bmc%%/*}$1" "${@:2}" <<<"Authorization: Basic $login"
}
redfish_system() {
  if [[ $bmc == */* ]]; then
    echo "/${bmc#*/}"
  else
    redfish /redfish/v1/Systems |
      jq -er '.Members | if length == 1 then .[0]["@odata.id"] else error("it has several systems; add the path of one to its address") end'
  fi
}
redfish_state() { redfish "$system" | jq -er '.PowerState | ascii_downcase'; }
redfish_switch() {
  local -A types=([on]=On [soft]=GracefulShutdown [off]=ForceOff)
  redfish "${system%/}/Actions/ComputerSystem.Reset" --header "Content-Type: application/json" --data "{\"ResetType\": \"${types[$1]}\"}" >/dev/null
}

# A BMC that does not answer is not off.
goes_off_within() {
  local deadline=$((SECONDS + $1))
  until [[ $("${BMC_PROTOCOL}_state") == off ]]; do
    ((SECONDS < deadline)) || return 1
    sleep 1
  done
}

start() { [[ $state == on ]] || "${BMC_PROTOCOL}_switch" on; }

stop() {
  [[ $state != off ]] || return 0
  "${BMC_PROTOCOL}_switch" soft || true # it may have been heard all the same
  if goes_off_within "${SHUTDOWN_SECONDS:-120}"; then return; fi
  "${BMC_PROTOCOL}_switch" off
  goes_off_within 30 || die "$bmc does not switch off"
}

[[ $# == 2 && $1 =~ ^(start|stop)$ ]] || die "usage: bmc.sh start|stop NODE"
[[ $BMC_PROTOCOL =~ ^(ipmi|redfish)$ ]] || die "BMC_PROTOCOL must be ipmi or redfish"
bmc=$(address_of "$2")
[[ $bmc ]] || die "$BMC_TABLE has no row that begins with $2 and its BMC's address"
[[ $bmc != *$'\n'* ]] || die "$BMC_TABLE gives $2 several addresses"
[[ $BMC_PROTOCOL != redfish ]] || system=$(redfish_system)
state=$("${BMC_PROTOCOL}_state")
if [[ $1 == start ]]; then start; else stop; fi
