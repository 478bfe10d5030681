package managed

import (
	"bufio"
	"context"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/net"

	"github.com/trellis-flow/trellis/internal/clock"
)

// awaitBanner drains out, and closes the result when the server announces its
// address. A health check would not do: another's server may have won the port.
func awaitBanner(out io.ReadCloser, port int) <-chan struct{} {
	seen := make(chan struct{})
	go func() {
		defer out.Close()
		for lines := bufio.NewScanner(out); lines.Scan(); {
			if strings.HasSuffix(strings.TrimSpace(lines.Text()), ":"+strconv.Itoa(port)) {
				close(seen)
				break
			}
		}
		_, _ = io.Copy(io.Discard, out)
	}()
	return seen
}

// awaitListener closes the result when a process has a port open.
func awaitListener(ctx context.Context, pid, port int) <-chan struct{} {
	seen := make(chan struct{})
	go func() {
		for clock.Sleep(ctx, 20*time.Millisecond) == nil {
			sockets, _ := net.ConnectionsPidWithoutUidsWithContext(ctx, "tcp4", int32(pid)) // the banner comes in any case
			if slices.ContainsFunc(sockets, func(s net.ConnectionStat) bool { return s.Status == "LISTEN" && int(s.Laddr.Port) == port }) {
				close(seen)
				return
			}
		}
	}()
	return seen
}
