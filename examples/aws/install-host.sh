#!/bin/bash
# Installs and starts a Reeve host on a manager.
#
#   install-host.sh s3://BUCKET/RELEASE
set -euo pipefail
release=$1
address=$(ec2-metadata --local-ipv4 | cut -d ' ' -f 2)
# From Parameter Store, because user data is no place for a token that can terminate machines.
token=$(aws ssm get-parameter --region YOUR_REGION --name /reeve/token --with-decryption \
    --query Parameter.Value --output text)

aws s3 cp "$release/reeve.tar.gz" - | tar -xz -C /usr/local --strip-components=1 --no-overwrite-dir
useradd --system --home-dir /var/lib/reeve --groups docker reeve

install -d /etc/reeve/policies.d
cp /usr/local/share/reeve/reeve.toml /etc/reeve/
install -m 600 /dev/null /etc/reeve/environment
cat >/etc/reeve/environment <<END
AWS_REGION=YOUR_REGION
REEVE_COORDINATOR=swarm
REEVE_LISTEN=0.0.0.0:7370
REEVE_ADVERTISE=http://$address:7370
REEVE_TOKEN=$token
END
systemctl enable --now reeve
