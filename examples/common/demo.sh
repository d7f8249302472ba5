# shellcheck shell=bash
# Sourced by each example's `run`. It changes to a temporary copy of the example, with a cluster of
# its own, and removes that and all its machines when the script ends.
set -euo pipefail

PATH=$PATH:/usr/sbin
work=$(mktemp -d)
cp -r "$(dirname "$0")"/. "$(dirname "${BASH_SOURCE[0]}")"/*.py "$work"
cd "$work"
(umask 077 && od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >token)
REEVE_TOKEN=$(<token)
export REEVE_TOKEN REEVE_URL=http://127.0.0.1:17370,http://127.0.0.1:17371
export REEVE_STATE_DIR=$work/state REEVE_POLICY_DIR=$work/policies.d REEVE_CLUSTER=example-$$
declare -A started

step() { printf '\n== %s\n' "$*"; }

fail() {
    echo "$*" >&2
    exit 1
}

needs() {
    for program in reeve "$@"; do
        command -v "$program" >/dev/null || fail "This example needs $program on the PATH."
    done
}

# start NAME COMMAND...: runs a program in the background, where Ctrl-C does not reach it.
start() {
    setsid "${@:2}" <&0 >>"$1.log" 2>&1 &
    started[$1]=$!
}

# stop NAME [SIGNAL]
stop() {
    kill -s "${2:-TERM}" -- "-${started[$1]}" 2>/dev/null || true
    wait "${started[$1]}" 2>/dev/null || true
    unset "started[$1]"
}

# await COMMAND...: repeats a command until it succeeds, for up to three minutes.
await() {
    local deadline=$((SECONDS + 180))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "Timed out waiting for: $*"
        sleep 0.5
    done
}

# start_host NAME PORT
start_host() {
    start "$1" reeve serve --listen "127.0.0.1:$2"
    await reeve status --url "127.0.0.1:$2"
}

start_prometheus() {
    start prometheus prometheus --config.file prometheus.yml --storage.tsdb.path data --web.listen-address 127.0.0.1:19090
}

# release N: gives the group's file another RELEASE.
release() { sed -i "s/RELEASE = \"[0-9]*\"/RELEASE = \"$1\"/" "$group.toml"; }

apply() { reeve apply "$group.toml" --timeout 5m; }

# start_load ADDRESS [FLAG...]
start_load() {
    await curl --fail "http://$1/"
    start load python3 load.py "${@:2}" <<<"$1"
}

# Fails if any request has.
stop_load() {
    local code=0
    kill "${started[load]}"
    wait "${started[load]}" || code=$?
    unset "started[load]"
    cat load.log
    return "$code"
}

clean_up() {
    local code=$? name
    ((code == 0)) || { reeve events | tail -n 60 && tail -n 20 ./*.log; } >&2 || true
    if reeve destroy "$group" --yes >/dev/null 2>&1 || ! reeve status "$group" >/dev/null 2>&1; then
        for name in "${!started[@]}"; do stop "$name"; done
        rm -rf "$work"
    else
        echo "The group $group could not be destroyed. Its host still runs, in $work." >&2
    fi
}
group=${group:-web}
trap clean_up EXIT
