package proc

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// keepaliveEvery is how often a watchdog hears from its host while leased work runs.
	keepaliveEvery = 250 * time.Millisecond
	// minTimeout keeps a watchdog from firing under a live host, which ends work more gently.
	minTimeout = 4 * keepaliveEvery
)

var errLeaseExpired = errors.New("the host was unresponsive for longer than its heartbeat timeout, so it gave up this work")

type leaseKey struct{}

// WithLease marks the work under ctx as this host's only for the time that is left, which renewals add to.
func WithLease(ctx context.Context, left func() time.Duration) context.Context {
	return context.WithValue(ctx, leaseKey{}, &lease{left: left})
}

// WithLeaseLater is WithLease from the time that begin is called. A fence costs more than the shortest work does.
func WithLeaseLater(ctx context.Context, left func() time.Duration) (_ context.Context, begin func()) {
	begun, begin := context.WithCancel(context.WithoutCancel(ctx))
	return context.WithValue(ctx, leaseKey{}, &lease{left: left, begun: begun}), begin
}

type lease struct {
	left func() time.Duration
	// begun, if set, ends when the lease begins.
	begun context.Context
}

// Fence calls work, which uses the tree. Should the host freeze meanwhile,
// the watchdog ends the tree's process group by the time that ctx's lease runs out.
// Work whose lease has run out is not begun. With no lease there is no fence.
func (t *Tree) Fence(ctx context.Context, work func() error) error {
	held, ok := ctx.Value(leaseKey{}).(*lease)
	if !ok {
		return work()
	}
	if held.left() <= 0 {
		return errLeaseExpired
	}
	if held.begun == nil {
		t.watchdog.countLease(held, +1)
		return t.endFence(held, work())
	}
	counted := make(chan struct{})
	stop := context.AfterFunc(held.begun, func() {
		t.watchdog.countLease(held, +1)
		close(counted)
	})
	err := work()
	if stop() {
		return err
	}
	<-counted
	return t.endFence(held, err)
}

func (t *Tree) endFence(held *lease, err error) error {
	if expired := t.watchdog.countLease(held, -1); expired && err != nil {
		return errLeaseExpired
	}
	return err
}

// watchdog is the socket that watchdogScript reads. The watchdog fires when a read fails:
// because the host's end has closed, or because the socket's timeout has passed.
// So the kernel keeps the time, and a stopped host cannot hold it back.
type watchdog struct {
	// shellEnd is the watchdog's end, which the host keeps in order to set its timeout.
	shellEnd *os.File

	mu     sync.Mutex
	fd     int // the host's end, or -1 once closed
	leases map[*lease]int
	next   *time.Timer
	// deadline is when the watchdog fires unless it hears more; zero is never.
	deadline time.Time
	expired  bool
}

func newWatchdog() (*watchdog, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	l := &watchdog{fd: fds[0], shellEnd: os.NewFile(uintptr(fds[1]), "watchdog"), leases: map[*lease]int{}}
	if err := syscall.SetNonblock(l.fd, true); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// countLease counts the users of a lease, and reports whether the watchdog may have fired.
func (l *watchdog) countLease(held *lease, change int) (expired bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leases[held] += change; l.leases[held] == 0 {
		delete(l.leases, held)
	}
	l.keepalive()
	return l.expired
}

// keepalive gives the watchdog until the first of the leases runs out. It needs l.mu.
func (l *watchdog) keepalive() {
	now := time.Now()
	l.expired = l.expired || (!l.deadline.IsZero() && now.After(l.deadline))
	l.deadline = time.Time{}
	if l.next != nil {
		l.next.Stop()
	}
	if l.fd < 0 {
		return
	}
	var timeout time.Duration // zero is for ever
	for held := range l.leases {
		// Linux lets a socket's timeout run over by up to an eighth.
		if left := max(held.left()/8*7, minTimeout); timeout == 0 || left < timeout {
			timeout = left
		}
	}
	// The timeout holds from the watchdog's next read, which the line brings about. Neither fails while a watchdog listens.
	_ = syscall.SetsockoptTimeval(int(l.shellEnd.Fd()), syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, new(syscall.NsecToTimeval(int64(timeout))))
	_, _ = syscall.Write(l.fd, []byte{'\n'})
	if timeout > 0 {
		l.deadline = now.Add(timeout)
		l.next = time.AfterFunc(keepaliveEvery, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.keepalive()
		})
	}
}

// Close makes the watchdog fire, if it is still there. It is called once.
func (l *watchdog) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := errors.Join(syscall.Close(l.fd), l.shellEnd.Close())
	l.fd = -1
	return err
}
