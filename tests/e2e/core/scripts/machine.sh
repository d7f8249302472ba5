# A machine that writes its life into the stage's ledger. RELEASE says how it behaves.
note() { echo "$1 $REEVE_MACHINE_ID" >> "$STAGE/ledger"; }

trap 'note stop; exit' TERM
note start
echo "release $RELEASE is starting${TOKEN:+ with token $TOKEN}"
case $RELEASE in
crash) exit 3 ;;
broken) ;;
*)
    while [ -e "$STAGE/switches/slow-start" ]; do sleep 0.05; done
    note up
    : > "$STAGE/up/$REEVE_MACHINE_ID"
    ;;
esac
# In short turns, so that a stage that is gone leaves no machine behind for long.
while [ -d "$STAGE" ]; do
    sleep 5 &
    wait
done
