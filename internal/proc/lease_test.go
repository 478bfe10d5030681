package proc

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// renewed returns a lease that always has d left.
func renewed(d time.Duration) context.Context {
	return WithLease(context.Background(), func() time.Duration { return d })
}

// leasingHost starts three trees, and stops itself. The work of the first is over,
// that of the second has an hour, and that of the third a moment.
func leasingHost(dir string) {
	var trees [3]*Tree
	for i := range trees {
		var err error
		if trees[i], err = Start(exec.Command("sleep", "600"), dir); err != nil {
			panic(err)
		}
		fmt.Println(trees[i].pid)
	}
	_ = trees[0].Fence(renewed(2*time.Second), func() error { return nil })
	_ = trees[1].Fence(renewed(time.Hour), func() error {
		err := trees[2].Fence(renewed(3*time.Second), func() error {
			_, _ = fmt.Scanln() // until the test has found all three
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
			return trees[2].Err()
		})
		fmt.Fprint(os.Stderr, err)
		os.Exit(0)
		return nil
	})
}

func TestFrozenHostLosesOnlyTheWorkWhoseLeaseRunsOut(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out a lease")
	}
	t.Parallel()
	var host *exec.Cmd
	var said strings.Builder
	var word io.Closer
	all := family(t, func(out *os.File) {
		host = play("leasing host", out, t.TempDir())
		host.Stderr = &said
		var err error
		word, err = host.StdinPipe()
		require.NoError(t, err)
		require.NoError(t, host.Start())
		t.Cleanup(func() { _ = host.Process.Kill() })
	})
	require.NoError(t, word.Close())
	require.Eventually(t, func() bool { return alive(all[2:]) == 0 }, time.Minute, 20*time.Millisecond)
	require.Equal(t, 2, alive(all[:2]))

	require.NoError(t, host.Process.Signal(syscall.SIGCONT))
	require.NoError(t, host.Wait())
	require.Equal(t, errLeaseExpired.Error(), said.String())
}

func TestALaterLeaseFencesWorkThatIsUnderWay(t *testing.T) {
	t.Parallel()
	tree, err := Start(exec.Command("sleep", "600"), t.TempDir())
	require.NoError(t, err)
	defer func() { _ = tree.Stop(0) }()
	fenced := func() bool {
		tree.watchdog.mu.Lock()
		defer tree.watchdog.mu.Unlock()
		return !tree.watchdog.deadline.IsZero()
	}
	ctx, begin := WithLeaseLater(t.Context(), func() time.Duration { return time.Hour })
	require.NoError(t, tree.Fence(ctx, func() error {
		require.False(t, fenced())
		begin()
		require.Eventually(t, fenced, time.Minute, time.Millisecond)
		return nil
	}))
	require.False(t, fenced())
}

func TestWorkIsNotBegunOnALeaseThatHasRunOut(t *testing.T) {
	t.Parallel()
	tree, err := Start(exec.Command("sleep", "600"), t.TempDir())
	require.NoError(t, err)
	err = tree.Fence(renewed(0), func() error { return nil })
	require.NoError(t, tree.Stop(0))
	require.ErrorIs(t, err, errLeaseExpired)
}
