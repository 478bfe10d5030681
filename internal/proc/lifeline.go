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
	// pulse is how often a guard hears from its host while leased work runs.
	pulse = 250 * time.Millisecond
	// leastPatience keeps a guard from striking under a live host, which ends work more gently.
	leastPatience = 4 * pulse
)

var errLapsed = errors.New("its host stood still for longer than the work could wait")

type leaseKey struct{}

// WithLease marks the work under ctx as this host's only for the time that is left, which renewals add to.
func WithLease(ctx context.Context, left func() time.Duration) context.Context {
	return context.WithValue(ctx, leaseKey{}, &lease{left})
}

type lease struct{ left func() time.Duration }

// Fence calls work, which uses the tree. Should the host stand still meanwhile,
// the guard ends the tree's process group by the time that ctx's lease runs out.
// Work whose lease has run out is not begun. With no lease there is no fence.
func (t *Tree) Fence(ctx context.Context, work func() error) error {
	held, ok := ctx.Value(leaseKey{}).(*lease)
	if !ok {
		return work()
	}
	if held.left() <= 0 {
		return errLapsed
	}
	t.lifeline.hold(held, +1)
	err := work()
	if lapsed := t.lifeline.hold(held, -1); lapsed && err != nil {
		return errLapsed
	}
	return err
}

// lifeline is the socket that a guard reads. The guard strikes when a read fails:
// because the host's end has closed, or because the socket's timeout has passed.
// So the kernel keeps the time, and a stopped host cannot hold it back.
type lifeline struct {
	// watched is the guard's end, which the host keeps in order to set its timeout.
	watched *os.File

	mu     sync.Mutex
	fd     int // the host's end, or -1 once closed
	leases map[*lease]int
	next   *time.Timer
	// due is when the guard strikes unless it hears more; zero is never.
	due    time.Time
	lapsed bool
}

func newLifeline() (*lifeline, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	l := &lifeline{fd: fds[0], watched: os.NewFile(uintptr(fds[1]), "lifeline"), leases: map[*lease]int{}}
	if err := syscall.SetNonblock(l.fd, true); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// hold counts the users of a lease, and reports whether the guard has had cause to strike.
func (l *lifeline) hold(held *lease, change int) (lapsed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leases[held] += change; l.leases[held] == 0 {
		delete(l.leases, held)
	}
	l.tell()
	return l.lapsed
}

// tell gives the guard until the first of the leases runs out. It needs l.mu.
func (l *lifeline) tell() {
	now := time.Now()
	l.lapsed = l.lapsed || (!l.due.IsZero() && now.After(l.due))
	l.due = time.Time{}
	if l.next != nil {
		l.next.Stop()
	}
	if l.fd < 0 {
		return
	}
	var patience time.Duration // zero is for ever
	for held := range l.leases {
		// Linux lets a socket's timeout run over by up to an eighth.
		if left := max(held.left()/8*7, leastPatience); patience == 0 || left < patience {
			patience = left
		}
	}
	// The timeout holds from the guard's next read, which the line brings about. Neither fails while a guard listens.
	_ = syscall.SetsockoptTimeval(int(l.watched.Fd()), syscall.SOL_SOCKET, syscall.SO_RCVTIMEO, new(syscall.NsecToTimeval(int64(patience))))
	_, _ = syscall.Write(l.fd, []byte{'\n'})
	if patience > 0 {
		l.due = now.Add(patience)
		l.next = time.AfterFunc(pulse, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.tell()
		})
	}
}

// Close makes the guard strike, if it is still there. It is called once.
func (l *lifeline) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := errors.Join(syscall.Close(l.fd), l.watched.Close())
	l.fd = -1
	return err
}
