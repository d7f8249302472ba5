#!/usr/bin/env bash
# Writes one key after another to the serving members, and notes each that etcd has acknowledged.
for ((number = 1; ; number++)); do
    if ETCDCTL_API=3 etcdctl --endpoints "$(reeve endpoints etcd | paste -sd,)" put "key-$number" "$number"; then
        echo "key-$number" >>written
    else
        echo "key-$number" >>refused
    fi
    sleep 0.1
done
