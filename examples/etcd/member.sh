#!/usr/bin/env bash
# One member of etcd: its machine's command, its health check, and its hook.
#
#   member.sh run|check|hook PORT
#
# members/ID/ has `cluster` once etcd may start, and `url` once the member votes.
set -euo pipefail

name=$REEVE_MACHINE_ID
home=members/$name
port=$2
client_url=http://127.0.0.1:$port
peer_url=http://127.0.0.2:$port

# Exit 75 has Reeve run the hook again, so each step first looks whether it is done.
again() { exit 75; }
ctl() { ETCDCTL_API=3 etcdctl --endpoints "$(cat members/*/url | paste -sd,)" "$@"; }

# Each line has an id, a status, a name, a peer URL, a client URL, and whether it is a learner.
read_members() {
    members=$(ctl member list) || again
    id=$(awk -F', ' -v url="$peer_url" '$4 == url { print $1 }' <<<"$members")
}

allow_start() {
    printf 'ETCD_INITIAL_CLUSTER_STATE=%s\nETCD_INITIAL_CLUSTER=%s\n' "$1" "$2" >"$home/staged"
    mv "$home/staged" "$home/cluster"
}

arrive() {
    if [[ ! -e members/founder ]]; then echo "$name" >members/founder; fi
    if [[ $(<members/founder) == "$name" ]]; then
        allow_start new "$name=$peer_url"
    else
        compgen -G 'members/*/url' >/dev/null || again
        read_members
        # A learner has no vote, so one that never starts cannot cost the cluster its quorum.
        [[ -n $id ]] || { ctl member add "$name" --learner --peer-urls "$peer_url" && read_members; } || again
        allow_start existing "$(awk -F', ' -v name="$name" '{ print ($3 ? $3 : name) "=" $4 }' <<<"$members" | paste -sd,)"
        if grep -q "^$id,.*true$" <<<"$members"; then ctl member promote "$id" || again; fi
    fi
    is_healthy || again
    echo "$client_url" >"$home/url"
}

depart() {
    compgen -G 'members/*/url' >/dev/null || return 0
    read_members
    local other
    other=$(awk -F', ' -v id="$id" '$1 != id && $6 == "false" { print $1; exit }' <<<"$members")
    if [[ -n $id && -n $other ]]; then
        # Handing over is quicker than an election.
        if curl --silent --max-time 5 "$client_url/metrics" | grep -x 'etcd_server_is_leader 1'; then
            ETCDCTL_API=3 etcdctl --endpoints "$client_url" move-leader "$other" || again
            echo "$name hands over" >>members/history
        fi
        ctl member remove "$id" || again
    fi
    # A removal can work and yet report an error, so the line is written by whichever try gets here.
    if [[ -n $other && -e $home/url ]]; then echo "$name is removed" >>members/history; fi
    rm -f "$home/url"
}

is_healthy() { ETCDCTL_API=3 etcdctl --endpoints "$client_url" endpoint health; }

case $1 in
run)
    until [[ -e $home/cluster ]]; do sleep 0.2; done
    mapfile -t cluster <"$home/cluster"
    exec env "${cluster[@]}" etcd --name "$name" --data-dir "$home/data" \
        --listen-client-urls "$client_url" --advertise-client-urls "$client_url" \
        --listen-peer-urls "$peer_url" --initial-advertise-peer-urls "$peer_url"
    ;;
# A machine must be ready to arrive, and etcd cannot be before it has been added.
check) [[ ! -e $home/url ]] || is_healthy ;;
hook)
    mkdir -p "$home"
    # etcd takes one change of its members at a time.
    exec 9>members/lock
    flock 9
    if [[ $REEVE_EVENT == arrival ]]; then arrive; else depart; fi
    ;;
esac
