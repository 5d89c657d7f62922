#!/bin/bash
# User data for an image that has slurmd, its configuration and the munge key, but does not start slurmd itself.
set -euo pipefail

# All instances of one request get this script, with their names in the order of their launch.
metadata=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}/latest
ask() { curl --silent --show-error --fail --retry 5 "$@"; }
token=$(ask -X PUT -H "X-aws-ec2-metadata-token-ttl-seconds: 60" "$metadata/api/token")
index=$(ask -H "X-aws-ec2-metadata-token: $token" "$metadata/meta-data/ami-launch-index")
read -ra names <<<"{names}"

hostnamectl set-hostname "${names[index]}"
systemctl restart slurmd
