package main

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
)

const patience = 2 * time.Minute

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"trellis": main}) }

// TestScripts runs each file of testdata/script in a directory that holds flows.go and tree.go, on a namespace of its own.
//
//	exits CODE ARGS...       run trellis, which must exit so
//	until PATTERN ARGS...    run trellis until it prints a match
//	start [-tty] NAME ARGS.. run trellis in the background, with its output in the file NAME.out
//	await FILE PATTERN       wait until a file holds a match
//	type NAME TEXT           write a quoted Go string to its input
//	signal NAME INT|KILL     send it a signal
//	ends NAME CODE           wait until it has exited so
//	capture VAR PATTERN      set a variable to the pattern's group in the last stdout
func TestScripts(t *testing.T) {
	goEnv, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE", "GOMODCACHE").Output()
	require.NoError(t, err)
	caches := strings.Split(string(goEnv), "\n")
	flows, err := os.ReadFile("testdata/flows/flows.go")
	require.NoError(t, err)
	tree, err := os.ReadFile("testdata/tree/tree.go")
	require.NoError(t, err)
	userCache := t.TempDir()

	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			taken, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				return err
			}
			env.Defer(func() { _ = taken.Close() })
			temporal := temporaltest.New(env.T().(testing.TB))
			env.Vars = append(env.Vars, "GOCACHE="+caches[0], "GOMODCACHE="+caches[1], "GOPROXY=off", "GORACE=atexit_sleep_ms=0",
				"HOME="+userCache, "TERM=xterm", "TRELLIS_TOKEN=", "HOOK_SECRET=", "TAKEN="+taken.Addr().String(), "TRELLIS_LISTEN=127.0.0.1:0",
				"TRELLIS_TEMPORAL="+temporal.Address, "TRELLIS_NAMESPACE="+temporal.Namespace, "TRELLIS_TEMPORAL_CLI="+temporaltest.CLIPath(t))
			env.Values[jobsKey{}] = &jobs{env: env, byName: map[string]*job{}}
			return errors.Join(
				os.WriteFile(filepath.Join(env.WorkDir, "go.mod"), []byte("module example.test/flows\n\ngo 1.26.0\n"), 0o600),
				os.WriteFile(filepath.Join(env.WorkDir, "flows.go"), flows, 0o600),
				os.WriteFile(filepath.Join(env.WorkDir, "tree.go"), tree, 0o600))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				checkExit(ts, ts.Exec("trellis", args[1:]...), args[0])
			},
			"until": func(ts *testscript.TestScript, _ bool, args []string) {
				eventually(ts, args[0], func() string {
					ts.Check(ts.Exec("trellis", args[1:]...))
					return ts.ReadFile("stdout")
				})
			},
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				eventually(ts, args[1], func() string { return ts.ReadFile(args[0]) })
			},
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
				if match == nil {
					ts.Fatalf("no match for %s", args[1])
				}
				ts.Setenv(args[0], match[1])
			},
			"start": startJob,
			"type": func(ts *testscript.TestScript, _ bool, args []string) {
				text, err := strconv.Unquote(args[1])
				ts.Check(err)
				_, err = io.WriteString(jobNamed(ts, args[0]).input, text)
				ts.Check(err)
			},
			"signal": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(jobNamed(ts, args[0]).cmd.Process.Signal(map[string]os.Signal{"INT": os.Interrupt, "KILL": os.Kill}[args[1]]))
			},
			"ends": func(ts *testscript.TestScript, _ bool, args []string) {
				j := jobNamed(ts, args[0])
				select {
				case <-j.done:
				case <-time.After(patience):
					ts.Fatalf("%s did not end:\n%s", args[0], ts.ReadFile(args[0]+".out"))
				}
				ts.Logf("%s", ts.ReadFile(args[0]+".out"))
				checkExit(ts, j.err, args[1])
			},
		},
	})
}

func checkExit(ts *testscript.TestScript, err error, want string) {
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != want {
		ts.Fatalf("exit code %d, want %s", code, want)
	}
}

func eventually(ts *testscript.TestScript, pattern string, read func() string) {
	want := regexp.MustCompile("(?m)" + pattern)
	for start := time.Now(); !want.MatchString(read()); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > patience {
			ts.Fatalf("no match for %s in:\n%s", pattern, read())
		}
	}
}

type jobsKey struct{}

type jobs struct {
	env    *testscript.Env
	byName map[string]*job
}

type job struct {
	cmd   *exec.Cmd
	input io.WriteCloser
	done  chan struct{}
	err   error
}

func jobNamed(ts *testscript.TestScript, name string) *job {
	return ts.Value(jobsKey{}).(*jobs).byName[name]
}

func startJob(ts *testscript.TestScript, _ bool, args []string) {
	tty := args[0] == "-tty"
	if tty {
		args = args[1:]
	}
	all := ts.Value(jobsKey{}).(*jobs)
	out, err := os.Create(ts.MkAbs(args[0] + ".out"))
	ts.Check(err)
	j := &job{cmd: exec.Command("trellis", args[1:]...), done: make(chan struct{})}
	j.cmd.Dir = ts.MkAbs(".")
	// A script can change a job's variables, but only those that Setup names.
	for _, v := range all.env.Vars {
		name, _, _ := strings.Cut(v, "=")
		j.cmd.Env = append(j.cmd.Env, name+"="+ts.Getenv(name))
	}
	drain := func() {}
	if tty {
		terminal, err := pty.StartWithSize(j.cmd, &pty.Winsize{Rows: 40, Cols: 120})
		ts.Check(err)
		j.input, drain = terminal, func() { _, _ = io.Copy(out, terminal) }
	} else {
		j.cmd.Stdout, j.cmd.Stderr = out, out
		j.input, err = j.cmd.StdinPipe()
		ts.Check(errors.Join(err, j.cmd.Start()))
	}
	go func() {
		drain()
		j.err = errors.Join(j.cmd.Wait(), out.Close())
		_ = j.input.Close()
		close(j.done)
	}()
	all.byName[args[0]] = j
	ts.Defer(func() {
		_ = j.cmd.Process.Signal(syscall.SIGTERM)
		<-j.done
	})
}
