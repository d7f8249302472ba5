# A command for run-command: hook.sh STAGE NAME. Switches decide its answer, which goes in the ledger.
stage=$1 name=$2
answer() {
    echo "$name:$1 $REEVE_MACHINE_ID" >> "$stage/ledger"
    [ "$REEVE_EVENT" = disruption ] || echo "$REEVE_EVENT:$1${REEVE_REASON:+:$REEVE_REASON} $REEVE_MACHINE_ID" >> "$stage/ledger"
    exit "$2"
}

echo "$REEVE_REASON $REEVE_IN_PLACE $REEVE_CHANGES" > "$stage/$name.told"
[ -e "$stage/switches/$name-pending" ] && answer pending 75
if [ -e "$stage/switches/$name-failing" ]; then
    echo "the disk is full" >&2
    answer failed 1
fi
answer done 0
