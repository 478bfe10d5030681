package trellis_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

// TestMain leaves Example, which starts Temporal, out of a short run. An example cannot skip itself.
func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() && flag.Lookup("test.skip").Value.String() == "" {
		_ = flag.Set("test.skip", "^Example$") // it takes any string
	}
	m.Run()
}

// logFile is the path of a host's log.
type logFile string

func (l logFile) has(text string) bool { return strings.Contains(read(string(l)), text) }

// config is for a host of the project in dir, on a namespace of its own.
func config(t *testing.T, dir string) (trellis.Config, logFile) {
	env := temporaltest.New(t)
	log, err := os.Create(filepath.Join(t.TempDir(), "host.log"))
	must(t, err)
	t.Cleanup(func() { must(t, log.Close()) })
	return trellis.Config{
		File: filepath.Join(dir, "trellis.toml"), Data: filepath.Join(dir, ".trellis"), Listen: "127.0.0.1:0",
		Temporal: env.Address, Namespace: env.Namespace, Log: new(zerolog.New(log)),
	}, logFile(log.Name())
}

func newServer(t *testing.T, c trellis.Config) *trellis.Server {
	t.Helper()
	if _, err := os.Stat(c.File); err != nil {
		write(t, c.File, "")
	}
	s, err := trellis.New(c)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func serve(t *testing.T, s *trellis.Server) (trellis.Info, *hosttest.Client) {
	t.Helper()
	go func() { _ = s.Serve(context.Background()) }() // Ready returns its error
	info, err := s.Ready(t.Context())
	must(t, err)
	return info, (&hosttest.Client{API: apiclient.New(info.URL, info.Token)}).For(t)
}

func TestAPortInUseStartsNothing(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	dir := t.TempDir()
	s := newServer(t, trellis.Config{File: filepath.Join(dir, "trellis.toml"), Data: filepath.Join(dir, "data"), Listen: taken.Addr().String()})
	_, loading := s.RegisterTarget(t.Context(), "absent.go")
	serving := s.Serve(t.Context())
	_, waiting := s.Ready(t.Context())
	for _, err := range []error{loading, serving, waiting} {
		if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), "--listen") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "data")); err == nil {
		t.Error("the data directory was created")
	}
}

func TestOneHostAtATime(t *testing.T) {
	t.Parallel()
	c, log := config(t, t.TempDir())
	first := newServer(t, c)
	info, _ := serve(t, first)
	if contact, err := datadir.Find(c.Data); err != nil || contact.URL != info.URL || contact.Token != info.Token {
		t.Errorf("the CLI would find %+v (%v)", contact, err)
	}
	for _, listen := range []string{c.Listen, strings.TrimPrefix(info.URL, "http://")} {
		second := c
		second.Listen = listen
		if e, ok := errors.AsType[*datadir.LockedError](newServer(t, second).Serve(t.Context())); !ok || e.URL != info.URL {
			t.Errorf("a second host on %s gave %v", listen, e)
		}
	}
	if first.Serve(t.Context()) == nil || first.Register(hello("late")) == nil {
		t.Error("a server that is serving took Serve or Register")
	}

	must(t, first.Close())
	if _, err := first.Submit(t.Context(), "w", nil); !errors.Is(err, trellis.ErrStopped) {
		t.Errorf("a closed server gave %v", err)
	}
	if _, err := datadir.Find(c.Data); !errors.Is(err, datadir.ErrNoServer) {
		t.Errorf("after the host stopped, Find gave %v", err)
	}
	if again, _ := serve(t, newServer(t, c)); again.Token != info.Token || log.has(info.Token) {
		t.Error("the token changed, or was logged")
	}
}

func TestAHostThatIsStartingIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	c, _ := config(t, t.TempDir())
	var s *trellis.Server
	err := error(syscall.EADDRINUSE)
	for errors.Is(err, syscall.EADDRINUSE) { // someone else may take a port that was free
		free, failed := net.Listen("tcp", "127.0.0.1:0")
		must(t, failed)
		c.Listen = free.Addr().String()
		must(t, free.Close())
		s = newServer(t, c)
		err = s.RegisterConfigured() // which takes the port
	}
	must(t, err)
	api := apiclient.New("http://"+c.Listen, "")
	_, err = api.Health(t.Context())
	must(t, err)
	if _, err = api.Ready(t.Context()); err == nil || !strings.Contains(err.Error(), "the host is starting") {
		t.Errorf("got %v", err)
	}
	serve(t, s)
	_, err = api.Ready(t.Context())
	must(t, err)
}

func TestANamespaceKeepsToItsBlobStore(t *testing.T) {
	t.Parallel()
	c, _ := config(t, t.TempDir())
	c.Blobs = filepath.Join(t.TempDir(), "first")
	moved, fresh := c.Blobs+"-moved", t.TempDir()
	visit := func() error {
		s := newServer(t, c)
		go func() { _ = s.Serve(context.Background()) }() // Ready returns its error
		_, err := s.Ready(t.Context())
		return errors.Join(err, s.Close())
	}
	must(t, visit())
	must(t, os.Rename(c.Blobs, moved))
	c.Blobs = moved
	must(t, visit())

	c.Blobs = fresh
	_, remedy, found := strings.Cut(fmt.Sprint(visit()), "detach it from the namespace with: temporal ")
	if !found {
		t.Fatal("another store was not refused")
	}
	(&temporaltest.Env{Address: c.Temporal}).CLI(t, strings.Fields(remedy)...)
	must(t, visit())

	c.Temporal, c.Worker = "", true
	if err := visit(); err == nil || !strings.Contains(err.Error(), "--temporal") {
		t.Errorf("a worker with no Temporal got %v", err)
	}
}

func TestAnUnusableTemporalIsExplained(t *testing.T) {
	t.Parallel()
	c, _ := config(t, t.TempDir())
	c.Namespace = "absent"
	if err := newServer(t, c).Serve(t.Context()); err == nil || !strings.Contains(err.Error(), "absent") {
		t.Errorf("an unknown namespace gave %v", err)
	}
	c.Temporal = "127.0.0.1:1"
	if err := newServer(t, c).Serve(t.Context()); err == nil || !strings.Contains(err.Error(), "cannot reach Temporal at 127.0.0.1:1") {
		t.Errorf("a closed port gave %v", err)
	}
}

func TestARowInAnUnknownPoolStopsTheStart(t *testing.T) {
	t.Parallel()
	c, _ := config(t, t.TempDir())
	write(t, c.File, "[workflows.hello]\ntarget = \"hello.go\"\npool = \"gup\"\n")
	s := newServer(t, c)
	must(t, s.Register(hello("hello")))
	must(t, s.RegisterConfigured())
	if err := s.Serve(t.Context()); err == nil || !strings.Contains(err.Error(), `unknown pool "gup"`) {
		t.Errorf("got %v", err)
	}
}

func TestPersistedRowsAndPoolsComeBack(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c, _ := config(t, dir)
	const settings = "# The graphics card.\n[pools.gpu]\ncapacity = 1 # only one\n"
	write(t, c.File, settings)
	file := write(t, filepath.Join(dir, "flows", "chat.go"), chat("chat", "v"))
	first := newServer(t, c)
	_, h := serve(t, first)
	added, err := h.API.AddWorkflow(t.Context(), view.Registration{Target: file, Pool: new("gpu"), Persist: true})
	must(t, err)
	must(t, first.Close())
	expect(t, "the file", read(c.File), settings+"\n[workflows.chat]\ntarget = \"flows/chat.go:Workflow\"\npool = \"gpu\"\n")

	write(t, c.File, strings.Replace(read(c.File), "= 1", "= 3", 1)+"[workflows.lost]\ntarget = \"flows/lost.go\"\n")
	second := newServer(t, c)
	must(t, second.Register(hello("hello"), trellis.InPool("gpu", 9)))
	if e, ok := errors.AsType[*trellis.LoadError](second.RegisterConfigured()); !ok || !strings.Contains(e.Error(), "[workflows.lost]") {
		t.Errorf("a row without its file gave %v", e)
	}
	_, h = serve(t, second)
	if back, err := h.API.Workflow(t.Context(), "chat"); err != nil || back.Pool != "gpu" || back.Version != added.Version {
		t.Errorf("got %+v (%v), want %+v", back, err, added)
	}
	if pools, err := h.API.Pools(t.Context()); err != nil || len(pools) != 1 || pools[0].Capacity != 3 {
		t.Errorf("the pools are %+v (%v)", pools, err)
	}
	expect(t, "the output", h.Output(h.Submit("chat", "")), `"v v"`)
	_, err = second.Remove(t.Context(), "chat")
	must(t, err)
	if again, err := h.API.AddWorkflow(t.Context(), view.Registration{Target: file}); err != nil || again.Pool != "gpu" {
		t.Errorf("added while serving, it is in the pool %q (%v)", again.Pool, err)
	}
	for _, name := range []string{"chat", "lost"} {
		_, err = second.Remove(t.Context(), name, trellis.Persist(""))
		must(t, err)
	}
	expect(t, "the file", read(c.File), strings.Replace(settings, "= 1", "= 3", 1))
}

func TestEventsFollowARunToItsEnd(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", asking("chat", new(atomic.Int32)), hello("hello"))
	run, err := h.Server.Submit(t.Context(), "chat", nil, trellis.WithID("mine"), trellis.WithTitle("Mine"))
	must(t, err)
	var last trellis.Event
	for last, err = range run.Events(t.Context()) {
		must(t, err)
		if last.Type == "request" && last.Status == "open" {
			h.Answer(view.Request{ID: last.RequestID}, "yes")
		}
	}
	var all []trellis.Event
	for e, err := range run.Events(t.Context()) {
		must(t, err)
		all = append(all, e)
	}
	if end := (trellis.Event{Type: "run", Status: "completed"}); last != end || !slices.Equal(all, []trellis.Event{end}) {
		t.Errorf("the last event was %+v, and a late reader got %+v", last, all)
	}
	if run.ID != "mine" || h.Run(run.ID).Title != "Mine" {
		t.Errorf("the run is %+v", h.Run(run.ID))
	}
	if err := run.Wait(t.Context(), new(int)); err == nil {
		t.Error("a string was decoded into an int")
	}
	for _, input := range []any{7, make(chan int)} {
		if _, err := h.Server.Submit(t.Context(), "hello", input); !errors.Is(err, trellis.ErrInput) {
			t.Errorf("input %T gave %v", input, err)
		}
	}

	run, err = h.Server.Submit(t.Context(), "chat", nil)
	must(t, err)
	for last, err = range run.Events(t.Context()) {
		must(t, err)
		if last.Status == "open" {
			h.Temporal.CLI(t, "workflow", "terminate", "--workflow-id", run.ID)
		}
	}
	if e, ok := errors.AsType[*trellis.RunError](run.Wait(t.Context(), nil)); !ok || e.Status != "cancelled" || last.Status != "cancelled" {
		t.Errorf("a terminated run gave %v after %+v", e, last)
	}
}

// This test has the working directory and the environment to itself.
func TestDiscoveryAndWatch(t *testing.T) {
	dir := t.TempDir()
	c, log := config(t, dir)
	t.Chdir(dir)
	t.Setenv("TRELLIS_TOKEN", "a-token-from-the-environment")
	t.Setenv("TEMPORAL_ADDRESS", c.Temporal)
	t.Setenv("TEMPORAL_NAMESPACE", c.Namespace)
	write(t, "flows/chat.go", chat("chat", "one"))
	s := newServer(t, trellis.Config{File: c.File, Listen: c.Listen, Log: c.Log, Watch: true})
	must(t, s.RegisterDiscovered(t.Context()))
	info, h := serve(t, s)
	if info.Token != "a-token-from-the-environment" || info.Temporal != c.Temporal || info.Namespace != c.Namespace || !slices.Equal(info.Workflows, []string{"chat"}) {
		t.Errorf("info %+v", info)
	}
	expect(t, "the token that a body sees", h.Output(h.Submit("chat", "token")), `" one"`)

	write(t, "flows/chat.go", chat("chat", "two")+"var _ = oops\n")
	h.Until("the failure is logged", func() bool { return log.has("undefined: oops") })
	reloadError := func() string {
		w, err := h.API.Workflow(t.Context(), "chat")
		must(t, err)
		return w.ReloadError
	}
	h.Until("the failure is shown", func() bool { return strings.Contains(reloadError(), "undefined: oops") })
	write(t, "flows/chat.go", chat("chat", "one"))
	h.Until("undoing the edit ends the failure", func() bool { return reloadError() == "" })
	write(t, "flows/chat.go", chat("chat", "two")+"var _ = again\n")
	h.Until("the next failure is shown", func() bool { return strings.Contains(reloadError(), "undefined: again") })
	expect(t, "after a bad edit", h.Output(h.Submit("chat", "")), `"one one"`)
	write(t, "flows/chat.go", chat("chat", "three"))
	h.Until("it is reloaded", func() bool { return reloadError() == "" })
	expect(t, "after a good edit", h.Output(h.Submit("chat", "")), `"three three"`)

	write(t, "flows/more/news.go", chat("news", "v"))
	h.Until("the new file is served", func() bool {
		_, err := h.API.Workflow(t.Context(), "news")
		return err == nil
	})
	if log.has(info.Token) {
		t.Error("the token was logged")
	}

	// Without its row, a workflow under ./flows comes back, and in no pool.
	_, err := h.API.SetPool(t.Context(), "gpu", 1)
	must(t, err)
	_, err = h.API.ReplaceWorkflow(t.Context(), "news", view.Registration{Pool: new("gpu"), Persist: true})
	must(t, err)
	if _, err := h.API.RemoveWorkflow(t.Context(), "news", true); view.CodeOf(err) != view.CodeConflict || !strings.Contains(err.Error(), "outside pool gpu") {
		t.Errorf("a removal that would lift a cap gave %v", err)
	}
	must(t, os.Rename("flows/more/news.go", "flows/more/_news.go"))
	for name, want := range map[string]string{"news": "", "chat": "flows/chat.go"} {
		removed, err := h.API.RemoveWorkflow(t.Context(), name, true)
		must(t, err)
		expect(t, "where "+name+" returns from", removed.ReturnsFrom, want)
	}
	expect(t, "the source", read("flows/chat.go"), chat("chat", "three"))
}

func TestASubmissionInAWorktreeLeavesTheWorkspaceAlone(t *testing.T) {
	t.Parallel()
	h := hosttest.Start(t, "", graph.New("write", graph.Node(func(ctx context.Context) error {
		return os.WriteFile(filepath.Join(graph.Task(ctx).Workspace, "new.txt"), []byte("work"), 0o600)
	}, graph.Name("write"), graph.Start())))
	dir := faketest.Repository(t, map[string]string{"old.txt": ""})
	run, err := h.Server.Submit(t.Context(), "write", nil, trellis.InWorkspace(dir), trellis.InWorktree())
	must(t, err)
	must(t, run.Wait(t.Context(), nil))
	if got := faketest.Git(t, dir, "show", h.Run(run.ID).Branch+":new.txt"); got != "work" {
		t.Errorf("the run's branch has %q", got)
	}
	if status := faketest.Git(t, dir, "status", "--porcelain"); status != "" {
		t.Errorf("the workspace has changed: %s", status)
	}
}
