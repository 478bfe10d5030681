// Package proc starts programs so that none of their descendants is left behind.
//
// Three things see to that. Stop ends a tree on request. A watchdog in the tree's
// process group ends that group as soon as the host dies, or is frozen past a
// lease. Sweep ends what escaped the watchdog, from a record on disk, when a host is back.
package proc

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// watchdogScript leaves a shell reading the watchdog's socket, and then becomes the program.
// Signalling its own group cannot hit an unrelated process.
const watchdogScript = `( (while read -r _; do :; done <&%[1]d; trap '' TERM; kill -TERM 0; sleep 2; kill -KILL 0) </dev/null >/dev/null 2>&1 %[2]s & ); %[3]s exec "$@" %[1]d<&-`

// maxExtraFiles keeps the watchdog's descriptor to the one digit that every shell can name.
const maxExtraFiles = 6

// scanEvery is how often new descendants are recorded.
const scanEvery = 2 * time.Second

// Tree is a started program and its descendants.
type Tree struct {
	pid      int
	watchdog *watchdog
	done     chan struct{}
	err      error

	mu     sync.Mutex
	record *record // nil once stopped
}

// Start starts cmd in a session of its own, with a record of it in dir. It
// takes over cmd's Path, Args and SysProcAttr, and waits for it: so give it
// writers or the ends of an os.Pipe, not StdoutPipe. Stop must be called,
// even after the program has exited.
func Start(cmd *exec.Cmd, dir string) (*Tree, error) {
	if err := checkRunnable(cmd); err != nil {
		return nil, err
	}
	rec, err := newRecord(dir, rand.Text())
	if err != nil {
		return nil, fmt.Errorf("recording a process: %w", err)
	}
	watchdog, err := newWatchdog()
	if err != nil {
		return nil, errors.Join(err, rec.remove())
	}

	closeExtra := ""
	for i := range cmd.ExtraFiles {
		closeExtra += fmt.Sprintf(" %d<&-", 3+i)
	}
	var restore string
	cmd.Env, restore = carryEnv(append(cmd.Environ(), rec.marker()), cmd.Path)
	script := fmt.Sprintf(watchdogScript, 3+len(cmd.ExtraFiles), closeExtra, restore)
	cmd.Args = append([]string{"sh", "-c", script, "trellis-guard", cmd.Path}, cmd.Args[1:]...)
	cmd.Path = "/bin/sh"
	cmd.ExtraFiles = append(cmd.ExtraFiles, watchdog.shellEnd)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if cmd.WaitDelay == 0 {
		cmd.WaitDelay = time.Second // a descendant may hold the program's output open
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, watchdog.Close(), rec.remove())
	}

	t := &Tree{pid: cmd.Process.Pid, watchdog: watchdog, done: make(chan struct{}), record: rec}
	// Until Wait, the id cannot pass to another process.
	if root, ok := lookup(t.pid); ok {
		rec.add(root)
	}
	go func() {
		defer close(t.done)
		if err := cmd.Wait(); !errors.Is(err, exec.ErrWaitDelay) {
			t.err = err
		}
	}()
	go t.scanPeriodically()
	return t, nil
}

// checkRunnable gives the errors that would otherwise come from the watchdog's shell, as an exit status.
func checkRunnable(cmd *exec.Cmd) error {
	if cmd.Err != nil {
		return cmd.Err
	}
	if len(cmd.ExtraFiles) > maxExtraFiles {
		return fmt.Errorf("a program can be given %d extra files at most", maxExtraFiles)
	}
	path := cmd.Path
	if !filepath.IsAbs(path) && cmd.Dir != "" {
		path = filepath.Join(cmd.Dir, path)
	}
	_, err := exec.LookPath(path)
	return err
}

func (t *Tree) scanPeriodically() {
	tick := time.NewTicker(scanEvery)
	defer tick.Stop()
	for {
		select {
		case <-t.done:
			return
		case <-tick.C:
			t.Scan()
		}
	}
}

// Scan records the descendants now. Call it before asking the program to
// exit, which would cut the link to those that are in a session of their own.
func (t *Tree) Scan() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.record != nil {
		_, _ = t.record.scan(false) // Stop reports a table that cannot be read
	}
}

// Done is closed when the program itself has exited.
func (t *Tree) Done() <-chan struct{} { return t.done }

// Err waits for Done and returns what exec.Cmd.Wait did.
func (t *Tree) Err() error {
	<-t.done
	return t.err
}

// Stop sends SIGTERM to the whole tree, and SIGKILL to what is left after
// grace. It returns when all are gone, and may be called more than once.
func (t *Tree) Stop(grace time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.record == nil {
		return nil
	}
	err := errors.Join(t.record.end(grace), t.watchdog.Close())
	t.record = nil
	if err == nil {
		<-t.done
	}
	return err
}
