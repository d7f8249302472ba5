#!/bin/bash
# A private network for Docker engines: a bridge in a namespace of its own, the hub.
#
#   network.sh FOLDER
#
# It lasts until standard input closes, which happens however the test ends. Then every machine on
# it dies, and its folder and control groups are removed.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

if [[ $1 != --inside ]]; then
    exec unshare --net "$0" --inside "$@"
fi
folder=$2

clean_up() {
    exec 9>&-
    # A machine holds this lock until its last process has gone.
    flock --wait 60 "$folder/in-use" true || echo "network.sh: a machine in $folder did not end" >&2
    local name=${folder##*/}
    for group in /sys/fs/cgroup/"$name" /sys/fs/cgroup/*/"$name"; do
        [[ ! -d $group ]] || find "$group" -depth -type d -exec rmdir {} + || true
    done
    rm -rf "$folder"
}
trap clean_up EXIT

# Machines wait for this lock, and die when they get it.
exec 9>"$folder/alive"
flock 9

ip link set lo up
ip link add hub address 02:00:00:00:00:01 type bridge
ip address add 10.77.0.1/24 dev hub
ip link set hub up

mkdir -p "$folder"/image/{bin,tmp,www} "$folder/machines" "$folder/addresses"
cp "$(command -v busybox)" "$folder/image/bin/busybox"
for applet in cat echo env httpd ls sh sleep touch true wget; do
    ln -s busybox "$folder/image/bin/$applet"
done
echo ok >"$folder/image/www/index.html"
tar -C "$folder/image" -cf "$folder/image.tar" .

# A machine that Reeve starts inherits no variables.
echo "${GOGC:-100}" >"$folder/gogc"
echo $$ >"$folder/hub"
echo ready
read -r _ || true
