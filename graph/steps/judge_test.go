package steps_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/graph/steps"
)

func TestARetryKeepsAnAmendment(t *testing.T) {
	goal := steps.Goal("goal", "brief")
	work := steps.WithGoal(steps.Step{Name: "work", Prompt: steps.Text("Work.")}, goal, steps.Judging{Rounds: 1})
	// As in a chain, each attempt starts from the same values.
	wf := graph.New("retried", graph.Node(func(ctx context.Context) error {
		c := steps.NewContext(ctx)
		c.Set("brief", "Greet.")
		c.Set("goal", []string{"Old check"})
		if _, err := steps.Run(c, work); err != nil {
			return errors.New(err.Error()) // so that it is retried
		}
		return nil
	}, graph.Name("work"), graph.Start(), graph.Retries(2)))

	for name, options := range map[string]func() []graphtest.Option{
		"later rounds fail": func() []graphtest.Option { return []graphtest.Option{team(hopeless, notYet, notYet, achieved)} },
		"the new checklist fails": func() []graphtest.Option {
			return []graphtest.Option{team(hopeless, achieved), graphtest.Agent("Turn this brief", graphtest.Reply{Error: "it broke"})}
		},
	} {
		both(t, name, func(t *testing.T, mode graphtest.Option) {
			r := graphtest.Run(t, wf, nil, append(options(), mode, graphtest.Answer("goal", "amend"), graphtest.Answer("goal", "Print it instead."))...)
			require.NoError(t, r.Err)
			require.Greater(t, r.Tasks[0].Attempts, 1)
			last := r.Sessions[len(r.Sessions)-2:]
			require.Contains(t, last[0].Prompt, "- Check 1")
			require.Contains(t, last[1].Prompt, "<checklist>\n- Check 1")
			require.Equal(t, 1, strings.Count(last[1].Prompt, "Print it instead."))
		})
	}
}

func TestAJudgeIsGivenTheReportAndWhatItCannotOpen(t *testing.T) {
	for _, place := range []string{"", "sub"} {
		both(t, "in "+place, func(t *testing.T, mode graphtest.Option) {
			dir, chatter := t.TempDir(), strings.Repeat("Looking. ", 600)
			save(t, filepath.Join(dir, ".workbench/artifacts/tests.log"), chatter+"12 passed")
			save(t, filepath.Join(dir, ".workbench/artifacts/core"), "\x00binary")
			goal := steps.Goal("goal", "brief")
			work := steps.Step{Name: "work", Prompt: steps.Text("Work."), Options: []agent.Option{agent.In(place)}}
			r := graphtest.Run(t, steps.Chain("far", []steps.Step{steps.Clarify("brief", steps.Text("x")), goal, steps.WithGoal(work, goal, steps.Judging{})}), nil,
				mode, graphtest.Workspace(dir), team(achieved), graphtest.Agent("agent", graphtest.Reply{Text: chatter + "All done."}))
			require.NoError(t, r.Err)
			require.Len(t, r.Sessions, 4)
			asked := r.Sessions[3].Prompt
			require.Contains(t, asked, "All done.\n</report>")
			require.Equal(t, place != "", strings.Contains(asked, "12 passed\n</artifacts>"))
			require.NotContains(t, asked, "binary")
		})
	}
}
