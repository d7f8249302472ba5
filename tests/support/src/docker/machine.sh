#!/bin/bash
# One machine on a network made by network.sh: a Docker engine in namespaces of its own.
#
#   machine.sh FOLDER NAME [--init | --join MANAGER TOKEN] [--availability WORD]
#              [--hostname NAME] [--address 10.77.0.N] [--unlabelled] [--engine FLAG]... [-- COMMAND...]
#
# The engine has the test image and, unless --unlabelled, the label reeve.machine=NAME. A joining
# node is drained, unless --availability says otherwise. COMMAND runs in the machine's network once
# the engine has joined, with DOCKER_HOST and MACHINE_ADDRESS set, and with @ADDRESS@ in its
# arguments replaced. The machine outlives COMMAND, as a server outlives a service.
#
# SIGTERM stops COMMAND and then switches the engine off. The engine is the root of a PID and mount
# namespace that dies with this script, so even SIGKILL leaves no process, mount or interface.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

run_engine() {
    local folder=$1 home=$2
    shift 2
    # Until /proc is mounted again, it shows this process under the id that it has outside.
    read -r pid _ </proc/self/stat
    echo "$pid" >"$home/init"
    mount -t proc proc /proc
    # Docker and containerd write to these whatever their flags say.
    for shared in /run /etc/docker /opt; do
        [[ ! -d $shared ]] || mount -t tmpfs tmpfs "$shared"
    done
    # Where a container that mounts the engine's socket expects it.
    ln -s "$home/sock" /run/docker.sock
    while true; do
        flock "$home/held" true
        dockerd --host "unix://$home/sock" --data-root "$home/data" --pidfile /run/dockerd.pid \
            --iptables=false --ip6tables=false --exec-opt native.cgroupdriver=cgroupfs \
            --cgroup-parent "/${folder##*/}" "$@" || sleep 1
    done &
    flock --shared "$folder/alive" true
}

case $1 in
--engine-root) run_engine "${@:2}"; exit ;;
--inside) shift ;;
*) exec unshare --net --uts "$0" --inside "$@" ;;
esac

folder=$1 name=$2
shift 2
swarm=() availability='' hostname=$name address='' label=(--label "reeve.machine=$name") flags=()
while (($#)); do
    case $1 in
    --init) swarm=(init) && shift ;;
    --join) swarm=(join "$2" --token "$3") && availability=${availability:-drain} && shift 3 ;;
    --availability) availability=$2 && shift 2 ;;
    --hostname) hostname=$2 && shift 2 ;;
    --address) address=$2 && shift 2 ;;
    --unlabelled) label=() && shift ;;
    --engine) flags+=("$2") && shift 2 ;;
    --) shift && break ;;
    *) echo "machine.sh: unknown argument $1" >&2 && exit 2 ;;
    esac
done

exec 8>"$folder/in-use"
flock --shared 8
hub=$(<"$folder/hub")
home=$folder/machines/$name
mkdir "$home"
echo $$ >"$home/pid"

number=2
until mkdir "$folder/addresses/$number" 2>/dev/null; do
    ((++number < 255)) || { echo "machine.sh: no address is left" >&2 && exit 1; }
done
export MACHINE_ADDRESS=${address:-10.77.0.$number} DOCKER_HOST=unix://$home/sock
echo "$MACHINE_ADDRESS" >"$home/address"

engine='' command=''
switch_off() {
    trap '' TERM INT
    set +e
    # A signal to the process group has reached COMMAND already; a second one might hurry it.
    if [[ -n $command ]] && ! timeout 1 tail --pid "$command" -s 0.02 -f /dev/null; then
        kill "$command"
        timeout 5 tail --pid "$command" -s 0.02 -f /dev/null || kill -KILL "$command"
    fi
    if [[ -n $engine && -s $home/init ]] && kill -0 "$engine"; then
        kill -KILL "$(<"$home/init")"
        wait "$engine"
    fi
    ip link delete eth0
    rm -rf "$home/data" "$home/ready"
} 2>/dev/null
trap switch_off EXIT
trap 'exit 0' TERM INT

echo "$hostname" >/proc/sys/kernel/hostname
ip link set lo up
ip link add eth0 type veth peer name "port$number" netns "$hub"
ip address add "$MACHINE_ADDRESS/24" dev eth0
ip link set eth0 up
nsenter --target "$hub" --net ip link set "port$number" master hub up

# In a session of its own, so that a signal to this process group lets COMMAND finish first.
setsid setpriv --pdeathsig KILL unshare --pid --mount --fork --kill-child \
    env -i PATH="$PATH" GOGC="$(<"$folder/gogc")" "$0" --engine-root "$folder" "$home" "${label[@]}" "${flags[@]}" \
    >"$home/log" 2>&1 &
engine=$!

# The client must not pick up the user's contexts, proxies or TLS settings.
client() { env -i PATH="$PATH" DOCKER_CONFIG="$home" docker --host "$DOCKER_HOST" "$@" >/dev/null; }
until [[ -S $home/sock ]] && client version 2>/dev/null; do
    if ! kill -0 "$engine" 2>/dev/null || ((SECONDS > 90)); then
        echo "machine.sh: the engine did not start" >&2
        tail -n 20 "$home/log" >&2
        exit 1
    fi
    sleep 0.1
done
client import --change 'ENV PATH=/bin' "$folder/image.tar" reeve-test:latest
if ((${#swarm[@]})); then
    client swarm "${swarm[@]}" --advertise-addr "$MACHINE_ADDRESS" --availability "${availability:-active}"
fi

if (($#)); then
    # Without the lock: what COMMAND starts may outlive this machine.
    setpriv --pdeathsig KILL "${@//@ADDRESS@/$MACHINE_ADDRESS}" 8>&- &
    command=$!
fi
touch "$home/ready"
wait "$engine"
