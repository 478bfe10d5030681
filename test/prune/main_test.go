package prune

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/managed"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/testkit/temporaltest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

const script = `
[[reply]]
match = '^Write (\S+)'
steps = [{ cost = 0.25 }, { write = "{{1}}.txt", text = "done\n" }]
say = "Wrote {{1}}."

[[reply]]
steps = [{ cost = 0.25 }]
say = "Read it."
`

// first does each word of its input, or for "call" has a child do those that are left.
func first(ctx context.Context, next struct{ Second graph.Edge[string] }, words string) (graph.Route, error) {
	own, rest, calls := strings.Cut(words, "call")
	var out string
	var err error
	if calls {
		out, err = graph.Call[string](ctx, "work", rest)
	}
	for word := range strings.FieldsSeq(own) {
		var failure error
		switch word, object, _ := strings.Cut(word, "="); word {
		case "resume":
			_, failure = agent.Run(ctx, agent.Spec{Name: "reader"}, "Read", agent.Resume(object))
		case "in":
			_, failure = agent.Run(ctx, agent.Spec{Name: "reader"}, "Read", agent.In(object))
		case "ask":
			_, failure = graph.Ask[bool](ctx, "Go on?")
		case "fail":
			failure = errors.New("it failed")
		case "large":
			out = strings.Repeat("x", 100_000)
		case "read":
			_, failure = agent.Run(ctx, agent.Spec{Name: "reader", Isolate: true}, "Read")
		default:
			_, failure = agent.Run(ctx, agent.Spec{Name: "writer", Isolate: true}, "Write "+word)
		}
		err = errors.Join(err, failure)
	}
	return next.Second(out), err
}

func second(ctx context.Context, _ struct{}, out string) (string, error) {
	if out == "ask" {
		return graph.Ask[string](ctx, "What?")
	}
	return out, nil
}

var work = graph.New("work", graph.Node(first, graph.Start(), graph.Retries(0)), graph.Node(second))

// site is a host with a repository.
type site struct {
	*hosttest.Host
	t                           *testing.T
	sdk                         client.Client
	repository, blobs, settings string
}

func newSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	return siteOn(t, temporaltest.New(t))
}

// newDroppingSite has a server of its own, on which drop does not take minutes.
func newDroppingSite(t *testing.T) *site {
	t.Helper()
	t.Parallel()
	cli := filepath.Join(t.TempDir(), "temporal")
	wrapper := fmt.Sprintf(`#!/bin/sh
[ "$1" != server ] || set -- "$@" --dynamic-config-value history.transferProcessorEnsureCloseBeforeDelete=false
exec %q "$@"
`, temporaltest.CLIPath(t))
	syscall.ForkLock.Lock() // a child that inherited the open file would make it busy
	err := os.WriteFile(cli, []byte(wrapper), 0o700)
	syscall.ForkLock.Unlock()
	require.NoError(t, err)
	server := must(managed.Start(t.Context(), managed.Options{Dir: t.TempDir(), CLI: cli, AnyPort: true, Scratch: true, Log: zerolog.Nop()}))(t)
	t.Cleanup(server.Stop)
	return siteOn(t, &temporaltest.Env{Address: server.Address(), Namespace: "default"})
}

func siteOn(t *testing.T, temporal *temporaltest.Env) *site {
	t.Helper()
	s := &site{t: t, repository: faketest.Repository(t, map[string]string{"README.md": "Hello\n"}), blobs: filepath.Join(t.TempDir(), "blobs")}
	s.settings = fmt.Sprintf("blobs = %q\n%s", s.blobs, faketest.New(t, script).Settings())
	s.Host = hosttest.StartOn(t, temporal, s.settings, work)
	s.sdk = s.Temporal.Dial(t, client.Options{})
	return s
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func (s *site) submit(id, words string, worktree bool) {
	s.t.Helper()
	must(s.API.Submit(s.t.Context(), "work", view.Submission{ID: id, Input: fmt.Appendf(nil, "%q", words), Workspace: s.repository, Worktree: worktree}))(s.t)
}

// finish returns once the run has ended, and Temporal's lists have caught up.
func (s *site) finish(id, words string) {
	s.t.Helper()
	s.submit(id, words, false)
	s.Ended(id)
	s.listed(id)
}

func (s *site) listed(id string) {
	s.t.Helper()
	s.Until("the lists have the end of "+id, func() bool {
		return s.count("WorkflowId = '"+id+"' AND ExecutionStatus != 'Running'") > 0
	})
	for _, child := range s.children(id) {
		s.listed(child)
	}
}

func (s *site) count(query string) int {
	return int(must(s.sdk.CountWorkflow(s.t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: query}))(s.t).GetCount())
}

func (s *site) children(id string) (ids []string) {
	for _, task := range s.Tasks(id, view.TaskQuery{}) {
		ids = append(ids, task.Children...)
	}
	return ids
}

// drop does what Temporal's retention does.
func (s *site) drop(id string) {
	s.t.Helper()
	must(s.sdk.WorkflowService().DeleteWorkflowExecution(s.t.Context(), &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: s.Temporal.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: id},
	}))(s.t)
	s.Until("Temporal has dropped "+id, func() bool {
		return !s.exists(id) && s.count("WorkflowId = '"+id+"'") == 0
	})
}

func (s *site) exists(id string) bool {
	s.t.Helper()
	_, err := s.API.Run(s.t.Context(), id)
	if view.CodeOf(err) != view.CodeNotFound {
		require.NoError(s.t, err)
	}
	return err == nil
}

func (s *site) prune(p view.Prune) view.Pruned {
	s.t.Helper()
	done := must(s.API.Prune(s.t.Context(), p))(s.t)
	require.Empty(s.t, done.Problems)
	return done
}

var everything = view.Prune{OlderThan: "0"}

func ids(done view.Pruned) (ids []string) {
	for _, run := range done.Runs {
		ids = append(ids, run.ID)
	}
	return ids
}

// files returns the size of each file under some directories.
func files(t *testing.T, dirs ...string) map[string]int64 {
	t.Helper()
	sizes := map[string]int64{}
	for _, dir := range dirs {
		require.NoError(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() {
				if info, err := d.Info(); err == nil {
					sizes[path] = info.Size()
				}
			}
			return nil // a host's note may just have been replaced
		}))
	}
	return sizes
}

// age makes the files under a directory two days old.
func age(t *testing.T, dir string) {
	t.Helper()
	for path := range files(t, dir) {
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-48*time.Hour)))
	}
}
