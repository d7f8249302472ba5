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

# This host's certificate, from the cluster's authority, whose key is encrypted with the token.
cd /etc/reeve
aws s3 cp s3://YOUR_BUCKET/ca.pem ca.pem
aws s3 cp s3://YOUR_BUCKET/ca.key /root/ca.key
install -m 600 -o reeve /dev/null host.key
openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout host.key -subj "/CN=$address" \
    -addext "subjectAltName=IP:$address,IP:127.0.0.1" |
    TOKEN=$token openssl x509 -req -copy_extensions copy -days 3650 -out host.pem \
        -CA ca.pem -CAkey /root/ca.key -passin env:TOKEN
rm /root/ca.key
# The managers' health check trusts the system's authorities.
cp ca.pem /etc/pki/ca-trust/source/anchors/reeve.pem
update-ca-trust

install -m 600 /dev/null /etc/reeve/environment
cat >/etc/reeve/environment <<END
AWS_REGION=YOUR_REGION
REEVE_COORDINATOR=swarm
REEVE_LISTEN=0.0.0.0:7370
REEVE_ADVERTISE=https://$address:7370
REEVE_TLS_CERT=/etc/reeve/host.pem
REEVE_TLS_KEY=/etc/reeve/host.key
REEVE_TLS_CA=/etc/reeve/ca.pem
REEVE_TOKEN=$token
END
systemctl enable --now reeve
