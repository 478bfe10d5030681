// Package sandbox confines a program, and all that it starts, with bubblewrap.
//
// The program sees the host's files read-only, without those that are hidden. It has a network, a process table and
// a git directory of its own. What it commits is brought into the repository when it has ended.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/sandbox/launcher"
	"github.com/trellis-flow/trellis/internal/sandbox/proxy"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

const (
	watchInterval = 100 * time.Millisecond
	// maxRefusals is how many hosts are named in a transcript.
	maxRefusals = 100
)

// Box is one sandbox. Its methods are called in the order Command, Attach, Detach, Close.
type Box struct {
	dir    string
	lock   *flock.Flock
	policy *Policy
	record record
	// copies counts those of git directories. covered has the paths in the program's directory that it cannot change.
	copies  int
	covered []string

	layout  layout
	request launcher.Request
	socket  *net.UnixConn
	theirs  []*os.File

	proxy proxy.Proxy
	stop  context.CancelFunc
	work  sync.WaitGroup
	// mu guards refused, which is nil once detached.
	mu      sync.Mutex
	refused map[string]bool
}

// New prepares a sandbox for program in the new directory dir. If it succeeds, Close must be called.
func New(ctx context.Context, dir, program string, p *Policy) (_ *Box, err error) {
	b := &Box{dir: dir, lock: lockOf(dir), policy: p, stop: func() {}, refused: map[string]bool{}}
	b.proxy.Hosts, b.proxy.Upstream = slices.Concat(p.Needs.Hosts, p.Hosts), upstream(p.Env)
	secret := slices.Concat(credentials(p.Env), p.Secret)
	top, root, err := p.chooseRoot(secret)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(dir, filesDir), 0o700); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, b.remove())
		}
	}()
	if err := b.lock.Lock(); err != nil {
		return nil, err
	}
	b.record.Task, b.record.Dir, b.record.Root = p.Task, dir, root

	m := newMounts()
	m.addHome(p.Env["HOME"])
	m.addTemporary(p.Env)
	m.addPrograms(program, p.Env)
	m.set(hidden, slices.Concat(secret, sockets(), p.Hide, copiesOf(slices.Concat(p.Secret, p.Hide), root))...)
	b.addWorkbench(m)
	if err := cmp.Or(m.addNeeds(p.Needs), b.addDirectory(ctx, m, top), p.addSettings(m, root)); err != nil {
		return nil, err
	}
	if b.layout, err = m.lay(filepath.Join(dir, filesDir)); err != nil {
		return nil, err
	}
	return b, b.record.write(dir)
}

// Command returns the command that runs the program of cmd in the sandbox.
func (b *Box) Command(cmd *exec.Cmd) (*exec.Cmd, error) {
	bwrap, err := Find()
	if err != nil {
		return nil, err
	}
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours := os.NewFile(uintptr(fds[0]), "launcher")
	defer ours.Close()
	// This is the running program even after an upgrade has replaced its file.
	self, err := os.Open("/proc/self/exe")
	conn, failure := net.FileConn(ours)
	b.socket, _ = conn.(*net.UnixConn)
	b.theirs = []*os.File{os.NewFile(uintptr(fds[1]), "host"), self}
	b.request = launcher.Request{Path: cmd.Path, Args: cmd.Args, Env: git.Environ(environ(b.policy.Env)), ProxyVariables: proxyVariables}
	// In a user namespace of its own, the program could remove a file that a mount covers.
	args := slices.Concat([]string{bwrap, "--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"}, b.layout.args,
		[]string{"--chdir", b.policy.Dir, "--", launcher.Program, launcher.Argument})
	return &exec.Cmd{Path: bwrap, Args: args, Dir: "/", Env: []string{"PATH=" + os.Getenv("PATH")}, ExtraFiles: b.theirs}, errors.Join(err, failure)
}

// Attach serves the sandbox once its command has started, and returns a port on its loopback for the caller's own use.
// Until Detach, notice is told of each refusal, and lapse if the sandbox no longer holds, when the program must be ended.
func (b *Box) Attach(ctx context.Context, notice func(string), lapse func(error)) (net.Listener, error) {
	b.closeTheirs()
	defer context.AfterFunc(ctx, func() { _ = b.socket.Close() })()
	forwarded := b.proxy.Hosts.Loopback()
	addresses := slices.Sorted(maps.Keys(forwarded))
	b.request.Listen = append(slices.Clone(addresses), "127.0.0.1:0", "127.0.0.1:0")
	ports, err := launcher.Exchange(b.socket, b.request)
	// The program may still be finishing a turn after ctx has ended.
	serving, stop := context.WithCancel(context.WithoutCancel(ctx))
	b.stop = stop
	for _, port := range ports {
		context.AfterFunc(serving, func() { _ = port.Close() })
	}
	if err != nil {
		return nil, err
	}
	b.proxy.Refused = func(address string) string { return b.refuse(address, notice) }
	for i, address := range addresses {
		b.proxy.Forward(serving, ports[i], forwarded[address])
	}
	b.proxy.Serve(serving, ports[len(ports)-1])
	b.work.Go(func() {
		for last := false; !last; {
			last = clock.Sleep(serving, watchInterval) != nil
			for _, w := range b.layout.watched {
				if note, err := w.check(); err != nil {
					lapse(err)
				} else if note != "" {
					notice(note)
				}
			}
		}
	})
	return ports[len(addresses)], nil
}

func (b *Box) refuse(address string, notice func(string)) string {
	address = clip.Head(address, 300)
	text := fmt.Sprintf("The sandbox refused a connection to %s; to allow it, add %q to hosts under [sandbox] in trellis.toml", address, strings.TrimSuffix(address, ":443"))
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.refused != nil && !b.refused[address] && len(b.refused) < maxRefusals {
		b.refused[address] = true
		if notice(text); len(b.refused) == maxRefusals {
			notice("The sandbox's further refusals are left out")
		}
	}
	return text
}

func (b *Box) closeTheirs() {
	for _, f := range b.theirs {
		_ = f.Close() // it may be closed, or nil
	}
}

// Detach stops serving a sandbox whose processes have ended.
func (b *Box) Detach() {
	b.stop()
	b.work.Wait()
	b.proxy.Wait()
	b.closeTheirs()
	if b.socket != nil {
		_ = b.socket.Close()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refused = nil
}

// Root is the directory in which the program may write.
func (b *Box) Root() string { return b.record.Root }
