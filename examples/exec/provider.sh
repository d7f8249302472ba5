#!/bin/bash
# The smallest provider that works. Each machine is a process on this computer, and a folder under
# `connection.dir`. To reach a real service, replace the lines that start, find and stop a process.
set -euo pipefail
shopt -s inherit_errexit nullglob
request=$(cat)
field() { jq -er "$1" <<<"$request"; }
dir=$(field .connection.dir)
mkdir -p "$dir"
cd "$dir"
# One call at a time, so that two calls for one machine cannot both make it.
exec 9>.lock
flock 9

# A machine holds a lock on its folder for as long as it runs.
runs() { [[ -d $1 ]] && ! flock --nonblock --shared "$1" true; }

case $1 in
create)
    id=$(field .machine)
    if [[ ! -e $id/pid ]]; then
        script=$(field .settings.run) || { echo "settings.run is missing" >&2 && exit 65; }
        mkdir -p "$id"
        field .labels >"$id/labels"
        exec 8<"$id"
        flock 8
        # The outer shell keeps the lock, whatever the script does with its descriptors.
        REEVE_MACHINE_ID=$id setsid bash -c "trap : TERM; bash -c ${script@Q}; exit" </dev/null >"$id/log" 2>&1 9>&- &
        echo $! >"$id/pid"
    fi
    jq -n --arg id "$id" '{$id}'
    ;;
list)
    for file in */pid; do
        id=${file%/pid}
        ! runs "$id" || jq --arg id "$id" '{$id, labels: ., state: "running", ip: "127.0.0.1"}' "$id/labels"
    done | jq -s --argjson asked "$(field .labels)" '{machines: map(select(.labels + $asked == .labels))}'
    ;;
delete)
    id=$(basename -- "$(field .id)")
    if runs "$id"; then
        kill -TERM -- "-$(<"$id/pid")"
        flock --timeout 10 "$id" true || kill -KILL -- "-$(<"$id/pid")"
    fi
    rm -rf -- "${id:?}"
    ;;
esac
