#!/bin/bash
# Runs a script as root in a copy of this system's /etc, /usr and /var, whose changes are lost when
# it ends. It must be the first process of new mount, network and pid namespaces.
#
#   throw-away-root.sh MOUNT_POINT SCRIPT FILE    the script finds FILE as its argument
set -euo pipefail
[[ $$ == 1 ]]
mount -t tmpfs none "$1"
cd "$1"
mkdir -p root/{dev,proc,root,run,tmp}
chmod 1777 root/tmp
for folder in etc usr var; do
    mkdir -p {root,changes,work}/$folder
    mount -t overlay none -o "lowerdir=/$folder,upperdir=changes/$folder,workdir=work/$folder" root/$folder
done
cp -P /bin /sbin /lib* root
for device in null random urandom; do
    touch root/dev/$device
    mount --bind /dev/$device root/dev/$device
done
ln -s /proc/self/fd root/dev/fd
mount -t proc none root/proc
ip link set lo up
cp "$2" "$3" root/tmp
exec chroot root env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin bash "/tmp/${2##*/}" "/tmp/${3##*/}"
