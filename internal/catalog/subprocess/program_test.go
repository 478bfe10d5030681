package subprocess_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/program"
	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/catalog/subprocess"
	"github.com/trellis-flow/trellis/internal/wire"
)

// TestMain lets the test binary be a flow program, or a host of one.
func TestMain(m *testing.M) {
	switch os.Getenv("ROLE") {
	case "program":
		wf := graph.New("w", graph.Node(obey, graph.Start()))
		program.Main(map[string]any{"Workflow": &wf})
	case "host":
		p, err := subprocess.Start(context.Background(), options(os.Args[1], nil, io.Discard))
		if err == nil {
			_, err = run(context.Background(), p, "t1", "child "+os.Args[2])
		}
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
	default:
		m.Run()
	}
}

// command is text that can end the process which reads it: "exit FILE" creates the file and does, unless it exists.
type command string

func (c *command) UnmarshalText(text []byte) error {
	if path, ok := strings.CutPrefix(string(text), "exit "); ok {
		if _, err := os.Stat(path); err != nil {
			_ = os.WriteFile(path, nil, 0o600)
			os.Exit(3)
		}
	}
	*c = command(text)
	return nil
}

func obey(ctx context.Context, order command) (string, error) {
	verb, rest, _ := strings.Cut(string(order), " ")
	switch verb {
	case "pid":
		return strconv.Itoa(os.Getpid()), nil
	case "print":
		fmt.Println(`{"kind":"reply","id":2}`)
		fmt.Fprint(os.Stderr, strings.Repeat("x", 100_000), "unfinished")
	case "block":
		graph.Log(ctx, "blocked")
		<-ctx.Done()
		return "", ctx.Err()
	case "input":
		return graph.Input[string](ctx)
	case "ask":
		defer os.WriteFile(rest, nil, 0o600) //nolint:errcheck // the test looks for the file
		return graph.Ask[string](ctx, "?")
	case "crash":
		fmt.Fprintln(os.Stderr, strings.Repeat("chatter\n", 2000))
		go panic("out of luck")
		select {}
	case "files":
		out, err := exec.Command("/bin/sh", "-c", "for fd in 3 4 5; do (: <&$fd) 2>/dev/null && echo $fd; done; true").Output()
		return string(out), err
	case "child": // both processes hold the named pipe open for as long as they live
		fifo, err := os.OpenFile(rest, os.O_WRONLY, 0)
		if err != nil {
			return "", err
		}
		child := exec.Command("sleep", "600")
		child.Stdout = fifo
		_, err = syscall.Dup(int(fifo.Fd()))
		return "", errors.Join(err, child.Start())
	}
	return rest, nil
}

func options(dir string, services wire.Services, log io.Writer) subprocess.Options {
	self, _ := os.Executable()
	return subprocess.Options{
		Path: self, Env: append(os.Environ(), "ROLE=program", "GORACE=atexit_sleep_ms=0"), Records: dir, StartTimeout: time.Minute,
		Services: services, Log: zerolog.New(zerolog.SyncWriter(log)),
	}
}

func start(t *testing.T, services wire.Services, log io.Writer) *subprocess.Program {
	t.Helper()
	p, err := subprocess.Start(t.Context(), options(t.TempDir(), services, log))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func step(task, order string) wire.Step {
	return wire.Step{TaskRef: wire.TaskRef{Run: "r", Task: task, Node: "obey"}, Replay: &wire.Replay{Payload: wire.Text(order)}}
}

func run(ctx context.Context, p *subprocess.Program, task, order string) (string, error) {
	return value(p.Step(ctx, step(task, order)))
}

func value(outcome wire.Outcome, err error) (text string, _ error) {
	if err != nil {
		return "", err
	}
	if outcome.Kind != wire.Returned {
		return "", fmt.Errorf("outcome %+v", outcome)
	}
	return text, json.Unmarshal(outcome.Route.Value.JSON, &text)
}

func mustRun(t *testing.T, p *subprocess.Program, order string) string {
	t.Helper()
	text, err := run(t.Context(), p, "t1", order)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// listener is a host that reports each line of the work log.
type listener struct {
	blob.Values
	lines chan string
}

func (l listener) Log(_ context.Context, _ string, entry wire.LogEntry) error {
	l.lines <- entry.Text
	return nil
}

func TestPrintsGoToTheLog(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	p := start(t, nil, &log)
	if got := mustRun(t, p, "print fine"); got != "fine" {
		t.Errorf("got %q", got)
	}
	p.Close()
	for _, want := range []string{`"workflow":"w","stream":"stdout","run":"r","task":"t1","message":"{\"kind\":`, `xunfinished"`} {
		if !strings.Contains(log.String(), want) {
			t.Errorf("the log lacks %s", want)
		}
	}
	if strings.Contains(log.String(), "died") {
		t.Error("a requested stop was logged as a death")
	}
}

func TestStepsRunAtOnceAndAreCancelledAlone(t *testing.T) {
	t.Parallel()
	host := listener{lines: make(chan string)}
	p := start(t, host, io.Discard)
	pid := mustRun(t, p, "pid")
	ctx, cancel := context.WithCancel(t.Context())
	var blocked sync.WaitGroup
	for i := range 50 {
		blocked.Go(func() {
			if _, err := run(ctx, p, "b"+strconv.Itoa(i), "block"); !errors.Is(err, context.Canceled) {
				t.Errorf("a cancelled step gave %v", err)
			}
		})
		<-host.lines
	}
	cancel()
	blocked.Wait()
	if mustRun(t, p, "pid") != pid {
		t.Error("cancellation cost the process its life")
	}
}

func TestLargeValuesCrossBothWays(t *testing.T) {
	t.Parallel()
	values := blob.Values{Store: blob.Dir(t.TempDir())}
	p := start(t, values, io.Discard)
	big := strings.Repeat("é0123456789abcde", (2<<20)/17)
	s := step("t1", "input")
	var err error
	if s.Replay.Input, err = values.Save(t.Context(), "r", []byte(`"`+big+`"`)); err != nil {
		t.Fatal(err)
	}
	if got, err := value(p.Step(t.Context(), s)); err != nil || got != big {
		t.Errorf("got %d bytes of %d, error %v", len(got), len(big), err)
	}
}

func TestInputIsCheckedByTheProgram(t *testing.T) {
	t.Parallel()
	p := start(t, nil, io.Discard)
	for input, fits := range map[string]bool{`"text"`: true, `7`: false, ``: false} {
		if problem, err := p.CheckInput(t.Context(), json.RawMessage(input)); err != nil || (problem == "") != fits {
			t.Errorf("%q: problem %q, error %v", input, problem, err)
		}
	}
}

func TestACheckOutlivesTheProcessThatItShared(t *testing.T) {
	t.Parallel()
	p, dir := start(t, nil, io.Discard), t.TempDir()
	exit := func(file string) json.RawMessage { return wire.Text("exit " + dir + "/" + file).JSON }
	if problem, err := p.CheckInput(t.Context(), exit("input")); err != nil || problem != "" {
		t.Errorf("an input: problem %q, error %v", problem, err)
	}
	if problem, err := p.CheckPayload(t.Context(), wire.Delivery{Node: "obey", Payload: wire.Payload{JSON: exit("payload")}}); err != nil || problem != "" {
		t.Errorf("a payload: problem %q, error %v", problem, err)
	}
	if _, err := p.CheckInput(t.Context(), exit("no/such/folder")); err == nil || !strings.Contains(err.Error(), "exit status 3") {
		t.Errorf("a check that ends every process gave %v", err)
	}
}

func TestADeathIsExplainedAndTheNextStepStartsAnew(t *testing.T) {
	t.Parallel()
	p := start(t, nil, io.Discard)
	first, alive := mustRun(t, p, "pid"), p.Alive("")
	_, err := run(t.Context(), p, "t1", "crash")
	if err == nil || !strings.Contains(err.Error(), "(exit status 2):\npanic: out of luck") || strings.Contains(err.Error(), "chatter") {
		t.Fatalf("got %v", err)
	}
	if alive.Err() == nil {
		t.Error("the process still counts as alive")
	}
	second := mustRun(t, p, "pid")
	if second == first {
		t.Fatal("the process was not replaced")
	}

	pid, _ := strconv.Atoi(second)
	alive = p.Alive("")
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	<-alive.Done()
	if mustRun(t, p, "pid") == second {
		t.Error("the process was not replaced after it was killed while idle")
	}
	p.Close()
	if _, err := run(t.Context(), p, "t1", "pid"); err == nil {
		t.Error("a closed program started again")
	}
}

func TestCloseLetsParkedBodiesCleanUp(t *testing.T) {
	t.Parallel()
	p := start(t, nil, io.Discard)
	mark := t.TempDir() + "/deferred"
	if outcome, err := p.Step(t.Context(), step("t1", "ask "+mark)); err != nil || outcome.Kind != wire.Yielded {
		t.Fatalf("outcome %+v, error %v", outcome, err)
	}
	p.Close()
	if _, err := os.Stat(mark); err != nil {
		t.Errorf("the body's deferred call did not run: %v", err)
	}
}

func TestChildrenDoNotInheritTheLink(t *testing.T) {
	t.Parallel()
	if got := mustRun(t, start(t, nil, io.Discard), "files"); got != "" {
		t.Errorf("a child has the descriptors %q", got)
	}
}

// witness returns a named pipe, and a function that waits until all who opened it have ended.
func witness(t *testing.T) (path string, wait func()) {
	t.Helper()
	path = t.TempDir() + "/fifo"
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 1)
	go func() {
		_, err := os.ReadFile(path)
		ended <- err
	}()
	return path, func() {
		t.Helper()
		select {
		case err := <-ended:
			if err != nil {
				t.Error(err)
			}
		case <-time.After(time.Minute):
			t.Error("the program or its child is still running")
		}
	}
}

func TestChildrenGoWithTheProgram(t *testing.T) {
	t.Parallel()
	p := start(t, nil, io.Discard)
	for _, end := range []func(){func() { _, _ = run(t.Context(), p, "t1", "crash") }, p.Close} {
		fifo, wait := witness(t)
		mustRun(t, p, "child "+fifo)
		end()
		wait()
	}
}

func TestProgramAndChildrenGoWithAKilledHost(t *testing.T) {
	t.Parallel()
	fifo, wait := witness(t)
	self, _ := os.Executable()
	host := exec.Command(self, t.TempDir(), fifo)
	host.Env = append(os.Environ(), "ROLE=host")
	_, err1 := host.StdinPipe()
	out, err2 := host.StdoutPipe()
	if err := errors.Join(err1, err2, host.Start()); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	_ = host.Process.Kill()
	_ = host.Wait()
	if line != "<nil>\n" {
		t.Fatalf("the host said %q", line)
	}
	wait()
}
