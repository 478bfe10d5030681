package costs

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

const script = `
[[reply]]
match = '^Flaky'
times = 1
steps = [{ cost = 0.07 }, { stop = "refusal" }]

[[reply]]
match = '^Ask'
steps = [{ cost = 0.11 }, { ask = "Which?" }]

[[reply]]
match = '^Crash'
steps = [{ cost = 0.13 }, { crash = "gone" }, { cost = 0.17 }]
say = "Done."

[[reply]]
match = '^Hang'
steps = [{ say = "Working." }, { cost = 0.19 }, { wait = "release" }, { cost = 0.02 }]

[[reply]]
match = '^Limit'
times = 1
steps = [{ cost = 0.23 }, { limit = "5h" }]

[[reply]]
match = '^Fill'
times = 1
steps = [{ say = "Reading." }, { cost = 0.29 }, { context = [90, 100] }, { wait = "never" }]

[[reply]]
match = '^Free'
say = "Done."

[[reply]]
steps = [{ cost = 1.01 }]
say = "Done."
`

func session(ctx context.Context, name, prompt string) error {
	spec := agent.Spec{Name: name, CanAsk: true, HandoffAt: 0.75}
	if prompt == "Limit" {
		spec.Model, spec.Fallback = "large", []string{"spare"}
	}
	_, err := agent.Run(ctx, spec, prompt)
	return err
}

// first has a session for each word of its input, or for "Call" a child with the words that are left.
func first(ctx context.Context, next struct{ Second graph.Edge[string] }, words string) (graph.Route, error) {
	prompts, rest, calls := strings.Cut(words, "Call")
	for prompt := range strings.FieldsSeq(prompts) {
		if err := session(ctx, "worker", prompt); err != nil {
			return nil, err
		}
	}
	if calls {
		if _, err := graph.Call[string](ctx, "work", rest); err != nil {
			return nil, err
		}
	}
	return next.Second("Check"), nil
}

func second(ctx context.Context, _ struct{}, prompt string) (string, error) {
	return "done", session(ctx, "judge", prompt)
}

var work = graph.New("work", graph.Node(first, graph.Start(), graph.Retries(0)), graph.Node(second))

// pair is two hosts that share a store, and the rows of every manifest that a test has seen.
type pair struct {
	t          *testing.T
	east, west *hosttest.Host
	agent      *faketest.Agent
	blobs      string
	// seen is by the session's key and the agent's id for it, which together survive a reset.
	seen map[[2]string]row
}

type row struct {
	run string
	view.Session
}

func newPair(t *testing.T) *pair {
	t.Helper()
	t.Parallel()
	p := &pair{t: t, agent: faketest.New(t, script), blobs: filepath.Join(t.TempDir(), "blobs"), seen: map[[2]string]row{}}
	command, err := json.Marshal(p.agent.Command)
	require.NoError(t, err)
	settings := fmt.Sprintf("blobs = %q\n%s[agents.spare]\ncommand = %s\n", p.blobs, p.agent.Settings(), command)
	p.east = hosttest.Start(t, settings, work)
	p.west = p.east.Beside(settings, work)
	return p
}

func (p *pair) submit(id, words string) {
	p.t.Helper()
	_, err := p.east.API.Submit(p.t.Context(), "work", view.Submission{ID: id, Input: fmt.Appendf(nil, "%q", words), Workspace: p.t.TempDir()})
	require.NoError(p.t, err)
}

// read waits for a run's end, and notes its manifest and its descendants'.
func (p *pair) read(id string) {
	p.t.Helper()
	p.west.Ended(id)
	manifest, err := p.west.API.Manifest(p.t.Context(), id)
	require.NoError(p.t, err)
	for _, s := range manifest.Sessions {
		p.seen[[2]string{s.Key, s.SessionID}] = row{id, s}
	}
	for _, task := range p.west.Tasks(id, view.TaskQuery{}) {
		for _, child := range task.Children {
			p.read(child)
		}
	}
}

// agree compares both hosts' reports with the manifests, by run and agent.
func (p *pair) agree() {
	p.t.Helper()
	sums := map[string]view.CostSum{}
	for _, s := range p.seen {
		sum := sums[s.run+" "+s.Agent]
		if sum.Sessions++; s.CostUSD == nil {
			sum.Unreported++
		} else {
			sum.CostUSD += *s.CostUSD
		}
		sums[s.run+" "+s.Agent] = sum
	}
	var want []string
	for name, sum := range sums {
		want = append(want, spell(name, sum))
	}
	require.ElementsMatch(p.t, want, report(p.t, p.east.Client, "run", "agent"))
	require.ElementsMatch(p.t, want, report(p.t, p.west.Client, "run", "agent"))
}

func spell(name string, s view.CostSum) string {
	return fmt.Sprintf("%s $%.2f %d %d", name, s.CostUSD, s.Sessions, s.Unreported)
}

func report(t *testing.T, c *hosttest.Client, by ...string) (rows []string) {
	t.Helper()
	costs, err := c.API.Costs(t.Context(), view.CostQuery{By: by})
	require.NoError(t, err)
	for _, row := range costs.Rows {
		var names []string
		for _, name := range by {
			names = append(names, row.Value(name))
		}
		rows = append(rows, spell(strings.Join(names, " "), row.CostSum))
	}
	return rows
}

// awaitCost waits until a run's manifest shows what its running session has cost.
func awaitCost(t *testing.T, c *hosttest.Client, id string) {
	t.Helper()
	c.Until("the session has a cost", func() bool {
		manifest, err := c.API.Manifest(t.Context(), id)
		require.NoError(t, err)
		return len(manifest.Sessions) > 0 && manifest.Sessions[0].CostUSD != nil
	})
}
