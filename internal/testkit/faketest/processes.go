package faketest

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/require"
)

// Stubborn is Command behind a launcher that outlives the agent. The launcher
// and a helper, which is in a process group of its own, ignore SIGTERM.
func (a *Agent) Stubborn() []string {
	const launcher = `trap '' TERM HUP
set -m; sleep 600 </dev/null & set +m
echo $$ $! > "$0"
"$@"
exec sleep 600`
	return append([]string{"bash", "-c", launcher, a.Path("family")}, a.Command...)
}

// Family waits for a Stubborn agent's nth prompt, and returns the ids of the three processes that took it.
func (a *Agent) Family(n int) []int {
	a.t.Helper()
	pids := []int{a.Await(n)[n-1].PID}
	raw, err := os.ReadFile(a.Path("family"))
	require.NoError(a.t, err)
	for field := range strings.FieldsSeq(string(raw)) {
		pid, err := strconv.Atoi(field)
		require.NoError(a.t, err)
		require.True(a.t, Running(pid))
		pids = append(pids, pid)
	}
	require.Len(a.t, pids, 3)
	return pids
}

// Running reports whether a process exists and is no zombie.
func Running(pid int) bool {
	status, err := (&process.Process{Pid: int32(pid)}).Status()
	return err == nil && !slices.Contains(status, process.Zombie)
}
