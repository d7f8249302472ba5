# The health check of machine.sh: check.sh STAGE
[ -e "$1/up/$REEVE_MACHINE_ID" ] && exit
echo "the gauge reads zero"
exit 1
