package acpclient

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/proc"
)

// With the time allowed for a cancelled turn to end, these stop even an unresponsive agent within five seconds.
const (
	exitGrace = 500 * time.Millisecond // after its input is closed
	termGrace = 1500 * time.Millisecond
)

// tailSize is how much of stderr is kept.
const tailSize = 2 << 10

// Agent is a running agent.
type Agent struct {
	conn
	tree          *proc.Tree
	stdin, stdout *os.File
	stderr        tail
}

// Start starts cmd, with a record of its processes in dir. Close must be called.
func Start(cmd *exec.Cmd, dir string, h Handler) (*Agent, error) {
	theirIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirIn.Close()
	stdout, theirOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer theirOut.Close()

	a := &Agent{
		conn:  conn{handler: h, closed: make(chan struct{}), out: stdin, pending: map[string]chan message{}},
		stdin: stdin, stdout: stdout,
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirIn, theirOut, &a.stderr
	if a.tree, err = proc.Start(cmd, dir); err != nil {
		return nil, errors.Join(err, stdin.Close(), stdout.Close())
	}
	go a.read(stdout)
	go func() {
		// An orphan may hold the output open, and hide the agent's death.
		<-a.tree.Done()
		_ = a.tree.Stop(termGrace) // a tree that cannot be ended stays on record
		_ = stdout.SetReadDeadline(time.Now().Add(10 * time.Second))
	}()
	return a, nil
}

// Close ends the agent and its descendants. The handler is not called after it returns.
func (a *Agent) Close() error {
	a.tree.Scan()
	err := a.stdin.Close()
	select {
	case <-a.tree.Done():
	case <-time.After(exitGrace):
	}
	err = errors.Join(err, a.tree.Stop(termGrace), a.stdout.Close())
	<-a.closed
	return err
}

// Exit says how the agent's process ended, or is nil if it has not within a moment.
func (a *Agent) Exit() *exec.ExitError {
	select {
	case <-a.tree.Done():
		exit, _ := errors.AsType[*exec.ExitError](a.tree.Err())
		return exit
	case <-time.After(termGrace):
		return nil
	}
}

// Stderr returns the end of what the agent has written there.
func (a *Agent) Stderr() string {
	a.stderr.mu.Lock()
	defer a.stderr.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(clip.Tail(string(a.stderr.last), tailSize), ""))
}

type tail struct {
	mu   sync.Mutex
	last []byte
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last = append(t.last, p...)
	t.last = t.last[max(0, len(t.last)-tailSize-1):] // one more shows that there was more
	return len(p), nil
}

// Fence calls work under ctx's lease; see proc.Tree.Fence.
func (a *Agent) Fence(ctx context.Context, work func() error) error { return a.tree.Fence(ctx, work) }
