# An agent's span of work on the task $SCRIPT_1. It lasts two ticks, and until the file $1 exists.
# $2 is the agent's process id.
echo "made $SCRIPT_1/session $SCRIPT_SESSION" >>ledger
span="agent-$2-$$"
ticks=0
until [ $ticks -ge 2 ] && [ -e "$1" ]; do
	echo "tick $SCRIPT_1 $span" >>ledger
	ticks=$((ticks + 1))
	sleep 0.1
done
echo "done $SCRIPT_1 $span" >>ledger
