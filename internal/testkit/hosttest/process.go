package hosttest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

// Root returns the directory of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..", "..")
}

// binary is shared by all test binaries, of which only the first has to link it.
var binary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(Root(), ".tools", "test", "trellis")
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	build := exec.CommandContext(context.Background(), "go", "build", "-o", path, "./cmd/trellis")
	build.Dir = Root()
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the CLI: %w\n%s", err, out)
	}
	return path, nil
})

// Binary returns the path of the trellis command, built from this checkout. It skips the test under -short.
func Binary(tb testing.TB) string {
	tb.Helper()
	if testing.Short() {
		tb.Skip("it needs the trellis command")
	}
	path, err := binary()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

// ScriptedAgent writes a script as dir/agent.toml, and returns the settings that make it
// the default agent. They open a table, so other top-level keys must come before them.
func ScriptedAgent(tb testing.TB, dir, script string) string {
	tb.Helper()
	path := filepath.Join(dir, "agent.toml")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		tb.Fatal(err)
	}
	return fmt.Sprintf("default_agent = \"scripted\"\n[agents.scripted]\ncommand = [%q, \"fake-agent\", %q]\n", Binary(tb), path)
}

// Process is a `trellis serve` on a free port. It is stopped when its test ends.
type Process struct {
	*Client
	// Dir is its working directory, which holds .trellis and host.log.
	Dir string
	// URL changes with each start.
	URL string

	program string
	args    []string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Spawn starts `trellis serve` in dir with further arguments, and waits until it serves.
// Unless they name a Temporal server, it runs its own.
func Spawn(tb testing.TB, dir string, args ...string) *Process {
	tb.Helper()
	return SpawnProgram(tb, Binary(tb), dir, args...)
}

// SpawnProgram is Spawn for another build of the command, such as an earlier release.
func SpawnProgram(tb testing.TB, program, dir string, args ...string) *Process {
	tb.Helper()
	p := &Process{Client: &Client{tb: tb}, Dir: dir, program: program, args: append([]string{"serve", "--listen", "127.0.0.1:0"}, args...)}
	tb.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		if tb.Failed() {
			log := p.HostLog()
			tb.Logf("the end of the host's log:\n%s", log[max(0, len(log)-16<<10):])
		}
	})
	p.Restart()
	return p
}

// Restart starts the host again after it has exited.
func (p *Process) Restart() {
	p.tb.Helper()
	log, err := os.OpenFile(filepath.Join(p.Dir, "host.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	p.must(err)
	defer log.Close()
	cmd, exited := exec.CommandContext(context.Background(), p.program, p.args...), make(chan struct{})
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Dir, log, log
	for _, v := range os.Environ() {
		if !strings.HasPrefix(v, "TRELLIS_") && !strings.HasPrefix(v, "TEMPORAL_") {
			cmd.Env = append(cmd.Env, v)
		}
	}
	cmd.Env = append(cmd.Env, "TRELLIS_TEMPORAL_CLI="+temporaltest.CLIPath(p.tb))
	p.must(cmd.Start())
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait() // tests kill it
		close(exited)
	}()
	p.Until("the host serves", func() bool {
		select {
		case <-exited:
			p.tb.Fatalf("the host has exited: %s", cmd.ProcessState)
		default:
		}
		contact, err := datadir.Find(filepath.Join(p.Dir, ".trellis"))
		p.API, p.URL = apiclient.New(contact.URL, contact.Token), contact.URL
		return err == nil && contact.PID == cmd.Process.Pid
	})
}

// PID returns the host's process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal that ends the host, and waits until it has.
func (p *Process) Signal(sig syscall.Signal) {
	if p.cmd != nil {
		_ = p.cmd.Process.Signal(sig) // it may have exited
		<-p.exited
	}
}

// HostLog returns all that the host has printed.
func (p *Process) HostLog() string {
	text, _ := os.ReadFile(filepath.Join(p.Dir, "host.log")) // none is an empty log
	return string(text)
}
