#!/usr/bin/env bash
# Adds a machine to HAProxy when it arrives, and removes it when it departs.
#
#   hook.sh GROUP MACHINE ADDRESS
set -euo pipefail
server=$1/$2

# send COMMAND PATTERN: HAProxy answers in words. After any other answer, exit 75 has Reeve try again.
send() {
    local reply
    reply=$(socat stdio unix-connect:haproxy.sock <<<"$1") || exit 75
    [[ $reply =~ $2 ]] || { echo "$1: $reply" >&2 && exit 75; }
}

if [[ $REEVE_EVENT == arrival ]]; then
    send "add server $server $3 check" 'New server registered|Already exists'
    send "enable health $server" '^$'
    send "enable server $server" '^$'
else
    send "set server $server state maint" '^$|No such server'
    # HAProxy refuses this while the server has requests.
    send "del server $server" 'Server deleted|No such server'
fi
