#!/bin/bash
# User data of the first manager, which founds the Swarm. Reeve launches all the others.
set -euo pipefail
# Another program may hold the lock at boot.
until dnf install -y docker; do sleep 5; done
systemctl enable --now docker
docker swarm init --advertise-addr "$(ec2-metadata --local-ipv4 | cut -d ' ' -f 2)"
aws s3 cp s3://YOUR_BUCKET/1/install-host.sh /root/
bash /root/install-host.sh s3://YOUR_BUCKET/1
