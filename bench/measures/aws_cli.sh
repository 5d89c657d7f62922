#!/usr/bin/env bash
# What the ec2 scaler is measured against: commands around the AWS CLI. Needs LAUNCH_TEMPLATE.
#
#   aws_cli.sh start NAME INSTANCE_TYPE | stop NAME | list
set -euo pipefail
shopt -s inherit_errexit

# Only instances with this tag are ever listed or terminated.
owner=$EBB_OWNER/$EBB_POOL

live=pending,running,shutting-down,stopping,stopped

# instances STATES QUERY [FILTER...]
instances() {
  aws ec2 describe-instances --output text --query "Reservations[].Instances[].[$2]" --filters \
    "Name=tag:ebb,Values=$owner" "Name=instance-state-name,Values=$1" "${@:3}"
}

start() {
  local reply
  if reply=$(aws ec2 run-instances --launch-template "LaunchTemplateName=$LAUNCH_TEMPLATE" --instance-type "$2" \
    --tag-specifications "ResourceType=instance,Tags=[{Key=Name,Value=$1},{Key=ebb,Value=$owner}]" \
    --output text --query 'Instances[0].PrivateIpAddress' 2>&1); then
    echo "$1 address=${reply##*$'\n'}"
    return
  fi
  echo "$reply" >&2
  case $reply in
    *RequestLimitExceeded*) exit 76 ;;
    *Insufficient*Capacity* | *LimitExceeded* | *MaxSpotInstanceCountExceeded*) exit 75 ;;
    *) exit 1 ;;
  esac
}

stop() {
  local ids id
  ids=$(instances "$live" InstanceId "Name=tag:Name,Values=$1")
  for id in $ids; do
    aws ec2 terminate-instances --instance-ids "$id" >/dev/null
    aws ec2 wait instance-terminated --instance-ids "$id"
  done
}

list() {
  instances "$live,terminated" "(Tags[?Key=='Name'].Value | [0]), State.Name" |
    awk '{ print $1, ($2 == "terminated" ? "ended" : "") }'
}

case $1 in
  start | stop | list) "$@" ;;
  *) exit 2 ;;
esac
