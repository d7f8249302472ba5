#!/bin/bash
# Podman's service, on the socket FOLDER/podman/sock of a network made by network.sh.
#
#   podman.sh FOLDER PODMAN
#
# It pulls from 127.0.0.1:5000 without TLS. Run it in the hub. It is the root of a PID and mount namespace that ends with the network.
set -euo pipefail

if [[ $1 != --inside ]]; then
    exec unshare --pid --mount --mount-proc --fork --kill-child "$0" --inside "$@"
fi
folder=$2 podman=$3
home=$folder/podman prefix=$(dirname "$(dirname "$podman")")

exec 8>"$folder/in-use"
flock --shared 8
# Podman writes to these whatever its flags say.
for shared in /run /dev/shm /var/lib /var/tmp; do
    mount -t tmpfs tmpfs "$shared"
done
mkdir -p "$home/.config/containers"
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$home/.config/containers/policy.json"
printf '[[registry]]\nlocation = "127.0.0.1:5000"\ninsecure = true\n' >"$home/.config/containers/registries.conf"
cat >"$home/containers.conf" <<END
[containers]
default_ulimits = []
log_driver = "k8s-file"

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
helper_binaries_dir = ["$prefix/lib/podman", "$prefix/bin"]

[network]
firewall_driver = "none"
END

own_podman() {
    env -i PATH="$prefix/bin:$PATH:/usr/sbin" HOME="$home" \
        CONTAINERS_CONF="$home/containers.conf" \
        "$podman" --storage-driver vfs "$@" >>"$home/log" 2>&1
}
own_podman system service --time 0 "unix://$home/sock" &
flock --shared "$folder/alive" true
# Their control groups would outlast the namespace.
own_podman rm --all --force --time 0
