package chaos

import (
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// limitFiles has the kernel cut the hosts' writes short. Unlike a full file system, that takes no privilege and binds root too.
func (c *cluster) limitFiles() (lift func()) {
	var usual unix.Rlimit
	require.NoError(c.t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	set := func(limit unix.Rlimit) {
		for _, h := range c.hosts {
			if !h.down {
				require.NoError(c.t, unix.Prlimit(h.PID(), unix.RLIMIT_FSIZE, &limit, nil))
			}
		}
	}
	set(unix.Rlimit{Cur: 12_000, Max: usual.Max})
	return func() { set(usual) }
}

const canLimitFiles = true
