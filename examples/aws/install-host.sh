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

aws s3 cp "$release/reeve" /usr/local/bin/reeve
chmod 755 /usr/local/bin/reeve
aws s3 cp "$release/reeve.service" /etc/systemd/system/reeve.service
useradd --system --groups docker reeve

install -d /etc/reeve/policies.d
install -m 600 /dev/null /etc/reeve/environment
cat >/etc/reeve/environment <<END
AWS_REGION=YOUR_REGION
REEVE_ADVERTISE=http://$address:7370
REEVE_TOKEN=$token
END
systemctl enable --now reeve
