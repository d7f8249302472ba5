#!/usr/bin/env bash
# Adds a machine to Caddy when it arrives, and removes it when it departs.
#
#   hook.sh GROUP MACHINE ADDRESS
#
# The handler's `@id` is the group's name, and each upstream's is its machine's id.
set -euo pipefail

admin() { curl --silent --show-error --unix-socket caddy.sock --header 'Content-Type: application/json' "$@"; }

# After a failure, exit 75 has Reeve try again.
exec 9>caddy.lock
flock 9
upstreams=$(admin --fail "http://caddy/id/$1/upstreams") || exit 75
if [[ $REEVE_EVENT == arrival && $upstreams != *"\"$2\""* ]]; then
    admin --fail "http://caddy/id/$1/upstreams" --data "{\"@id\": \"$2\", \"dial\": \"$3\"}" || exit 75
elif [[ $REEVE_EVENT == departure && $upstreams == *"\"$2\""* ]]; then
    admin --fail "http://caddy/id/$2" --request DELETE || exit 75
fi
