package managed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/trellis-flow/trellis/internal/clock"
)

const (
	loopback     = "127.0.0.1"
	startTimeout = 3 * time.Minute
	tailBytes    = 2000
	maxLogBytes  = 8 << 20
)

// watchdog leads the server's process group and kills it when its standard
// input closes, which the kernel sees to however the host ends.
//
// There is no gentler way out on purpose. Every commit is synced, so the database
// loses nothing, while an orderly shutdown waits seconds for long polls to drain.
const watchdog = `read -r _; kill -s KILL 0`

// process is one run of the server. It has a process group of its own, out of
// reach of the terminal's Ctrl-C.
type process struct {
	pid, group int
	// kill ends the process group, the first time that it is called.
	kill func()
	// exited is closed once the whole group is gone, and err then says how the server ended.
	exited chan struct{}
	err    error
}

func (p *process) stop() {
	p.kill()
	<-p.exited
}

// launch starts the server on the ports of r, and returns once it listens.
func (s *Server) launch(ctx context.Context, r record) (*process, error) {
	lock, err := s.evict(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	log, logStart, err := openLog(s.options.Dir)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	banner, stdout, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	listening := awaitBanner(banner, r.Port)

	cmd := exec.Command(s.cli, s.arguments(r)...) // The server outlives ctx.
	cmd.Env, cmd.Stdout, cmd.Stderr = s.options.Secrets.Withhold(environment()), stdout, log
	// The server inherits the lock, which is so held for exactly as long as it lives.
	cmd.ExtraFiles = []*os.File{lock}
	p, err := spawn(cmd, func(group int) error {
		r.Group = group
		return r.write(s.options.Dir)
	})
	if err != nil {
		return nil, err
	}

	// The banner comes a second after the server has begun to listen, and only a first start needs what is done in between.
	var early <-chan struct{}
	if r.Prepared != "" {
		watching, stop := context.WithCancel(ctx)
		defer stop()
		early = awaitListener(watching, p.pid, r.Port)
	}
	select {
	case <-listening:
		return p, nil
	case <-early:
		return p, nil
	case <-p.exited:
		err = fmt.Errorf("it exited during start-up (%w)", p.err)
	case <-time.After(startTimeout):
		err = fmt.Errorf("it was not listening after %s", startTimeout)
	case <-ctx.Done():
		p.stop()
		return nil, ctx.Err()
	}
	p.stop()
	output, _ := io.ReadAll(io.NewSectionReader(log, logStart, tailBytes))
	return nil, fmt.Errorf("%w; %s says:\n%s", err, log.Name(), strings.TrimSpace(string(output)))
}

// spawn starts cmd under a watchdog, after note has recorded their process group.
func spawn(cmd *exec.Cmd, note func(group int) error) (*process, error) {
	watcher := exec.Command("/bin/sh", "-c", watchdog) // It ends with its standard input.
	watcher.Env = []string{}
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := watcher.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watcher.Start(); err != nil {
		return nil, err
	}
	group := watcher.Process.Pid
	// The group's id cannot pass to another until the watchdog is reaped, and so after the kill.
	p := &process{group: group, exited: make(chan struct{}), kill: sync.OnceFunc(func() { _ = syscall.Kill(-group, syscall.SIGKILL) })}
	reap := func() {
		p.kill()
		_ = stdin.Close()
		_ = watcher.Wait()
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	if err = note(group); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		reap()
		return nil, err
	}
	p.pid = cmd.Process.Pid
	go func() {
		if p.err = cmd.Wait(); p.err == nil {
			p.err = errors.New("exit status 0")
		}
		reap()
		close(p.exited)
	}()
	return p, nil
}

// evict takes the database's lock, first ending any server that an earlier host left holding it.
func (s *Server) evict(ctx context.Context) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(s.options.Dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for tries := 0; ; tries++ {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return lock, nil
		}
		// A server whose host has just died is already on its way out; give it a moment.
		if errors.Is(err, syscall.EWOULDBLOCK) && tries == 20 {
			if r, err := readRecord(s.options.Dir); err == nil && r.Group > 1 {
				s.options.Log.Warn().Int("group", r.Group).Msg("replacing a Temporal server left by an earlier host")
				_ = syscall.Kill(-r.Group, syscall.SIGKILL)
			}
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || clock.Sleep(ctx, 50*time.Millisecond) != nil {
			_ = lock.Close()
			return nil, fmt.Errorf("cannot lock %s; end the temporal process that holds it: %w", lock.Name(), err)
		}
	}
}

// openLog returns the server's log and its length, starting afresh when it has grown large.
func openLog(dir string) (*os.File, int64, error) {
	path := filepath.Join(dir, logFile)
	var size int64
	if info, err := os.Stat(path); err == nil {
		if size = info.Size(); size > maxLogBytes && os.Rename(path, path+".old") == nil {
			size = 0
		}
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	return f, size, err
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// freePort returns the first of the preferred ports that is free, or else any free port. Zeros are skipped.
func freePort(ctx context.Context, preferred ...int) (_ int, err error) {
	for _, port := range append(slices.DeleteFunc(slices.Clone(preferred), func(port int) bool { return port == 0 }), 0) {
		var l net.Listener
		if l, err = new(net.ListenConfig).Listen(ctx, "tcp", address(port)); err == nil {
			return l.Addr().(*net.TCPAddr).Port, l.Close()
		}
	}
	return 0, err
}
