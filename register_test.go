package trellis_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func read(path string) string {
	text, _ := os.ReadFile(path) // none reads as empty
	return string(text)
}

// chat is a flow whose first node notes its start in the work log and does as
// it is told, and whose second appends to its result. Both give the version.
func chat(name, version string) string {
	return fmt.Sprintf(`package flows

import (
	"context"
	"fmt"
	"os"

	"github.com/trellis-flow/trellis/graph"
)

var Workflow = graph.New(%q, graph.Node(first, graph.Start(), graph.Retries(0)), graph.Node(second))

const version = %q

func first(ctx context.Context, to struct{ Second graph.Edge[string] }, order string) (_ string, err error) {
	graph.Log(ctx, fmt.Sprint("began in ", os.Getpid()))
	switch {
	case order == "ask":
		_, err = graph.Ask[string](ctx, "Go on?")
	case order == "token":
		return os.Getenv("TRELLIS_TOKEN"), nil
	case order != "":
		_, err = os.ReadFile(order) // a named pipe
	}
	return version, err
}

func second(ctx context.Context, got string) (string, error) { return got + " " + version, nil }
`, name, version)
}

// began waits until a run of chat has begun, and returns the id of the process that it is in.
func began(t *testing.T, c *hosttest.Client, run string) int {
	t.Helper()
	var pid int
	c.Until("the body has begun", func() bool {
		_, err := fmt.Sscanf(c.Log(run), "started the run\nbegan in %d", &pid)
		return err == nil
	})
	return pid
}

func fifo(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fifo")
	must(t, syscall.Mkfifo(path, 0o600))
	return path
}

func expect(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %s, want %s", what, got, want)
	}
}

// asking returns a workflow that asks once and returns the answer, and counts the times that its body began.
func asking(name string, starts *atomic.Int32) *graph.Workflow {
	return graph.New(name, graph.Node(func(ctx context.Context) (string, error) {
		starts.Add(1)
		return graph.Ask[string](ctx, "Go on?")
	}, graph.Name("ask"), graph.Start(), graph.Retries(0)))
}

func hello(name string) *graph.Workflow { return graph.New(name, graph.Node(greet, graph.Start())) }

func TestReloadWithOneAttemptRunningAndOneParked(t *testing.T) {
	t.Parallel()
	var starts atomic.Int32
	h := hosttest.Start(t, "", asking("other", &starts))
	file := write(t, filepath.Join(h.Dir, "chat.go"), chat("chat", "old"))
	before, err := h.API.AddWorkflow(t.Context(), view.Registration{Target: file})
	must(t, err)
	gate := fifo(t)
	running, parked, bystander := h.Submit("chat", gate), h.Submit("chat", "ask"), h.Submit("other", nil)
	pid := began(t, h.Client, running)
	question, aside := h.Questions(parked, 1)[0], h.Questions(bystander, 1)[0]

	write(t, file, chat("chat", "new"))
	if source, err := h.API.Source(t.Context(), "chat"); err != nil || len(source.Files) != 1 || source.Files[0].Text != chat("chat", "old") {
		t.Errorf("the source is not that of the code being served: %+v, %v", source, err)
	}
	after, err := h.API.ReplaceWorkflow(t.Context(), "chat", view.Registration{})
	must(t, err)
	if after.Version == before.Version {
		t.Error("new code of the same shape has the same version")
	}
	expect(t, "a new run", h.Output(h.Submit("chat", "")), `"new new"`)
	write(t, gate, "")
	expect(t, "the running attempt", h.Output(running), `"old new"`)
	if err := syscall.Kill(pid, 0); err != nil {
		t.Errorf("the old program is gone while it has a parked body: %v", err)
	}
	h.Answer(question, "yes")
	expect(t, "the parked attempt", h.Output(parked), `"old new"`)
	h.Answer(aside, "undisturbed")
	expect(t, "the other workflow", h.Output(bystander), `"undisturbed"`)

	for _, run := range []string{running, parked} {
		if log := h.Log(run); strings.Count(log, "began in") != 1 {
			t.Errorf("a body began again:\n%s", log)
		}
	}
	if starts.Load() != 1 {
		t.Errorf("the other workflow's body began %d times", starts.Load())
	}
	h.Until("the old program and its executable are gone", func() bool {
		programs, _ := filepath.Glob(filepath.Join(h.Dir, "data", "programs", "*program-*"))
		return syscall.Kill(pid, 0) != nil && len(programs) == 1
	})
}

func TestAnswerGivenWhileUnregisteredCounts(t *testing.T) {
	t.Parallel()
	var starts atomic.Int32
	h := hosttest.Start(t, "", asking("chat", &starts))
	run := h.Submit("chat", nil)
	question := h.Questions(run, 1)[0]
	removed, err := h.Server.Remove(t.Context(), "chat")
	must(t, err)
	if !slices.Equal(removed.TaskIDs, []string{question.TaskID}) || !slices.Equal(removed.RunIDs, []string{run}) {
		t.Errorf("removed %+v", removed)
	}

	h.Restart()
	if got := h.Run(run); !got.Unregistered || got.Status != machine.Waiting {
		t.Errorf("the run reads %+v", got)
	}
	h.Answer(question, "meanwhile")
	if _, err := h.Server.Submit(t.Context(), "chat", nil); !errors.Is(err, trellis.ErrNotFound) {
		t.Errorf("submitting to a removed workflow gave %v", err)
	}
	h.Add(asking("chat", &starts))
	expect(t, "the output", h.Output(run), `"meanwhile"`)
	if h.Run(run).Unregistered {
		t.Error("the run is still flagged")
	}
}

func TestRemoveAndStopSpendNoRetry(t *testing.T) {
	t.Parallel()
	entered, proceed := make(chan int), make(chan struct{})
	wf := graph.New("slow", graph.Node(func(ctx context.Context) (string, error) {
		entered <- graph.Task(ctx).Attempt
		select {
		case <-proceed:
			return "done", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}, graph.Name("work"), graph.Start(), graph.Retries(0)))
	h := hosttest.Start(t, "", wf)
	run := h.Submit("slow", nil)
	<-entered
	removed, err := h.API.RemoveWorkflow(t.Context(), "slow", false)
	if err != nil || !slices.Equal(removed.TaskIDs, []string{"t1"}) {
		t.Fatalf("removed %+v, %v", removed, err)
	}
	h.Add(wf)
	<-entered
	h.Restart(wf)
	if attempt := <-entered; attempt != 1 {
		t.Errorf("this is attempt %d", attempt)
	}
	close(proceed)
	expect(t, "the output", h.Output(run), `"done"`)
}

func TestFixReloadRetry(t *testing.T) {
	t.Parallel()
	const code = `package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/trellis-flow/trellis/graph"
)

var Workflow = graph.New("sum", graph.Node(split, graph.Start()), graph.Node(work), graph.Node(total, graph.Join()))

func split(ctx context.Context, to struct{ Work graph.Edge[int] }) (graph.Route, error) {
	return graph.Each([]int{1, 2, 3}, to.Work), nil
}

func work(ctx context.Context, to struct{ Total graph.Edge[int] }, n int) (int, error) {
	graph.Log(ctx, fmt.Sprint("work on ", n))
	if n == 2 {
		return 0, graph.NonRetryable(errors.New("a bug"))
	}
	return n, nil
}

func total(ctx context.Context, all []graph.Arrival[int]) (sum int, _ error) {
	for _, a := range all {
		sum += a.Value
	}
	return sum, nil
}
`
	h := hosttest.Start(t, "")
	file := write(t, filepath.Join(h.Dir, "sum.go"), code)
	name, err := h.Server.AddTarget(t.Context(), file)
	must(t, err)
	run, err := h.Server.Submit(t.Context(), name, nil)
	must(t, err)
	failure, ok := errors.AsType[*trellis.RunError](run.Wait(t.Context(), nil))
	if !ok || failure.Code != machine.CodeDeadLetter || !strings.Contains(failure.Message, "a bug") {
		t.Fatalf("the run gave %+v", failure)
	}

	write(t, file, strings.Replace(code, "n == 2", "n == zero", 1))
	_, err = h.API.ReplaceWorkflow(t.Context(), name, view.Registration{})
	if e, ok := errors.AsType[*view.Error](err); !ok || e.Status != 422 || e.Stage != "import" || !strings.Contains(e.Detail, file+":19:10: undefined: zero") {
		t.Errorf("a fix that does not compile gave %v", err)
	}
	write(t, file, strings.Replace(code, "n == 2", "n == 0", 1))
	must(t, h.Server.ReplaceTarget(t.Context(), name, ""))
	_, err = h.API.RetryTask(t.Context(), run.ID, failure.TaskID)
	must(t, err)
	var sum int
	if err := run.Wait(t.Context(), &sum); err != nil || sum != 6 {
		t.Errorf("sum %d, error %v", sum, err)
	}
	log := h.Log(run.ID)
	for n, want := range map[int]int{1: 1, 2: 2, 3: 1} {
		if got := strings.Count(log, "work on "+strconv.Itoa(n)); got != want {
			t.Errorf("branch %d ran %d times, want %d", n, got, want)
		}
	}
}

func TestAFailedChangeChangesNothing(t *testing.T) {
	t.Parallel()
	const settings = "# Mine.\n[pools.gpu]\ncapacity = 1\n"
	h := hosttest.Start(t, settings, hello("hello"))
	s, ctx, file := h.Server, t.Context(), filepath.Join(h.Dir, "trellis.toml")
	before, err := h.API.Workflows(ctx)
	must(t, err)
	persist := trellis.Persist("flows/x.go:Workflow")
	other := write(t, filepath.Join(h.Dir, "other.go"), chat("other", "v"))

	defective := s.Replace(ctx, graph.New("hello", graph.Node(greet)), persist)
	if _, ok := errors.AsType[*graph.Error](defective); !ok {
		t.Errorf("the error does not wrap the graph's: %v", defective)
	}
	for i, c := range []struct {
		err   error
		stage string
	}{
		{defective, "finalize"},
		{s.Add(ctx, hello("serve"), persist), "register"},
		{s.Add(ctx, hello("gpu"), persist), "register"},
		{s.Add(ctx, hello("twin"), persist, trellis.InPool("twin", 1)), "register"},
		{s.ReplaceTarget(ctx, "hello", other, persist), "register"},
		{s.Add(ctx, hello("fine"), trellis.Persist("")), "target"},
		{s.ReplaceTarget(ctx, "hello", ""), "target"},
	} {
		if e, ok := errors.AsType[*trellis.LoadError](c.err); !ok || e.Stage != c.stage {
			t.Errorf("case %d: got %v, want stage %s", i, c.err, c.stage)
		}
	}
	if err := s.Add(ctx, hello("hello"), persist); !errors.Is(err, trellis.ErrConflict) {
		t.Errorf("adding a name twice gave %v", err)
	}
	if err := s.Replace(ctx, hello("absent"), persist); !errors.Is(err, trellis.ErrNotFound) {
		t.Errorf("replacing nothing gave %v", err)
	}
	if err := s.Add(ctx, hello("fine"), persist, trellis.InPool("no spaces", 1)); err == nil {
		t.Error("a pool took a bad name")
	}
	if _, err := h.API.AddWorkflow(ctx, view.Registration{Target: other, Pool: new("absent"), Persist: true}); view.CodeOf(err) != view.CodeInvalid {
		t.Errorf("an unknown pool gave %v", err)
	}
	expect(t, "the settings", read(file), settings)

	write(t, file, "[broken")
	_, removal := s.Remove(ctx, "hello", trellis.Persist(""))
	for _, err := range []error{s.Add(ctx, hello("fine"), persist, trellis.InPool("new", 1)), s.Replace(ctx, hello("hello"), persist), removal} {
		if err == nil || !strings.Contains(err.Error(), "trellis.toml") {
			t.Errorf("a file that cannot be edited gave %v", err)
		}
	}
	after, err := h.API.Workflows(ctx)
	if err != nil || len(after) != 1 || after[0].Version != before[0].Version {
		t.Errorf("the workflows are now %+v (%v)", after, err)
	}
	if pools, err := h.API.Pools(ctx); err != nil || len(pools) != 1 {
		t.Errorf("the pools are now %+v (%v)", pools, err)
	}
	expect(t, "the output", h.Output(h.Submit("hello", "you")), `"Hello, you"`)
}

func TestChangesThatRaceOnOneName(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "")
	var added, removed atomic.Int32
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 4 {
				if err := h.Server.Add(t.Context(), hello("w"), trellis.Persist("w.go")); err == nil {
					added.Add(1)
				} else if !errors.Is(err, trellis.ErrConflict) {
					t.Error(err)
				}
				if _, err := h.Server.Remove(t.Context(), "w", trellis.Persist("")); err == nil {
					removed.Add(1)
				} else if !errors.Is(err, trellis.ErrNotFound) {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	if added.Load() == 0 || added.Load() != removed.Load() || strings.Contains(read(filepath.Join(h.Dir, "trellis.toml")), "workflows") {
		t.Errorf("%d additions, %d removals, and the file reads %q", added.Load(), removed.Load(), read(filepath.Join(h.Dir, "trellis.toml")))
	}
	h.Add(hello("w"))
	expect(t, "the output", h.Output(h.Submit("w", "you")), `"Hello, you"`)
}

func TestASlowLoadHoldsUpNothingElse(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", hello("chat"))
	gate := fifo(t)
	file := write(t, filepath.Join(h.Dir, "chat.go"), chat("chat", "new")+fmt.Sprintf("func init() { os.ReadFile(%q) }\n", gate))
	replaced := make(chan error)
	go func() { replaced <- h.Server.ReplaceTarget(t.Context(), "chat", file) }()
	starting, err := os.OpenFile(gate, os.O_WRONLY, 0) // returns once the program reads
	must(t, err)

	h.Add(hello("other"))
	expect(t, "the old code", h.Output(h.Submit("chat", "you")), `"Hello, you"`)
	must(t, starting.Close())
	must(t, <-replaced)
	expect(t, "the new code", h.Output(h.Submit("chat", "")), `"new new"`)
}
