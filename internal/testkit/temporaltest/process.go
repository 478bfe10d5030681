package temporaltest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const loopback = "127.0.0.1"

// atExit starts a shell that leads a new process group, and runs a script once
// its trigger is closed. The kernel closes that when this process ends, however it does.
func atExit(script string, args ...string) (shell *exec.Cmd, trigger io.Closer, err error) {
	shell = exec.CommandContext(context.Background(), "/bin/sh", append([]string{"-c", "read -r _; " + script}, args...)...)
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if trigger, err = shell.StdinPipe(); err != nil {
		return nil, nil, err
	}
	return shell, trigger, shell.Start()
}

// scratch makes a directory, which is removed by a call of remove or at the end of this process.
func scratch() (dir string, remove func(), _ error) {
	dir, err := os.MkdirTemp("", "temporaltest-")
	if err != nil {
		return "", nil, err
	}
	shell, trigger, err := atExit(`rm -rf "$0" || { sleep 1; rm -rf "$0"; }`, dir)
	return dir, sync.OnceFunc(func() { _, _ = trigger.Close(), shell.Wait() }), err
}

// daemon is a program that is started again whenever it dies, as Compose does with a service.
type daemon struct {
	pid  atomic.Int64
	stop func()
}

// keepRunning appends the program's output to a file, and ends it with a signal on stop or at the end of this process.
func keepRunning(log, signal string, command func() *exec.Cmd) (*daemon, error) {
	out, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	// The shell is in the group that it signals, and some signals would have it dump core.
	shell, trigger, err := atExit(`trap '' QUIT; kill -s "$0" 0`, signal)
	if err != nil {
		return nil, errors.Join(err, out.Close())
	}
	var (
		d       daemon
		mu      sync.Mutex
		stopped bool
		running sync.WaitGroup
	)
	launch := func() (*exec.Cmd, error) {
		mu.Lock()
		defer mu.Unlock()
		if stopped {
			return nil, os.ErrProcessDone
		}
		cmd := command()
		if cmd.SysProcAttr == nil {
			cmd.SysProcAttr = &syscall.SysProcAttr{}
		}
		cmd.Stdout, cmd.Stderr, cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = out, out, true, shell.Process.Pid
		if err := cmd.Start(); err != nil {
			return nil, err
		}
		d.pid.Store(int64(cmd.Process.Pid))
		return cmd, nil
	}
	d.stop = sync.OnceFunc(func() {
		mu.Lock()
		stopped = true
		mu.Unlock()
		_, _ = trigger.Close(), shell.Wait()
		running.Wait()
		_ = out.Close()
	})
	cmd, err := launch()
	if err != nil {
		d.stop()
		return nil, err
	}
	running.Go(func() {
		for err := error(nil); err == nil; cmd, err = launch() {
			fmt.Fprintln(out, "the process has ended:", cmd.Wait())
			time.Sleep(100 * time.Millisecond)
		}
	})
	return &d, nil
}

// freePorts chooses below 32768, because Temporal keeps its ports in a SMALLINT.
// Outgoing connections get higher ones, and so cannot take a port while its server restarts.
func freePorts(n int) (ports []string, _ error) {
	for tries := 0; len(ports) < n; tries++ {
		port := strconv.Itoa(10_000 + rand.IntN(22_000))
		l, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(loopback, port))
		if err == nil && l.Close() == nil && !slices.Contains(ports, port) {
			ports = append(ports, port)
		} else if tries > 1000 {
			return nil, fmt.Errorf("no free port: %w", err)
		}
	}
	return ports, nil
}

// run returns an error that holds a failed command's output.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out[max(0, len(out)-4000):])
	}
	return nil
}

// await repeats a probe until it passes, or gives up with the end of a log.
func await(log string, probe func() error) error {
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		err := probe()
		if err == nil {
			return nil
		} else if time.Now().After(deadline) {
			text, _ := os.ReadFile(log)
			return fmt.Errorf("%w; %s ends:\n%s", err, log, text[max(0, len(text)-4000):])
		}
	}
}
