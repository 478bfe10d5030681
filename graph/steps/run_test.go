package steps_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/graph/steps"
)

// both runs a case as it is, and with the process lost at every durable call. Nothing may differ.
func both(t *testing.T, name string, test func(t *testing.T, mode graphtest.Option)) {
	t.Run(name, func(t *testing.T) { test(t, graphtest.Shuffle(1)) })
	t.Run(name+" with crashes", func(t *testing.T) {
		if testing.Short() {
			t.Skip("it starts the body again at every durable call")
		}
		test(t, graphtest.Crashes())
	})
}

// replies scripts the sessions in order, and echoes the prompts of any after those.
func replies(all ...graphtest.Reply) graphtest.Option {
	return graphtest.Agents(func(s graphtest.Session) (r graphtest.Reply) {
		if len(all) == 0 {
			return graphtest.Reply{Text: s.Prompt}
		}
		r, all = all[0], all[1:]
		return r
	})
}

// seen gives each session as its label, its id, what it was forked from, and its prompt's first line.
func seen(r *graphtest.Result) (lines []string) {
	for _, s := range r.Sessions {
		id := strings.TrimPrefix(s.ID, "session-")
		if s.Fork != "" {
			id += "<" + strings.TrimPrefix(s.Fork, "session-")
		}
		first, _, _ := strings.Cut(s.Prompt, "\n")
		lines = append(lines, fmt.Sprintf("%s|%s|%s", s.Label, id, first))
	}
	return lines
}

func isGood(_ *steps.Context, res agent.Result) (bool, error) {
	if res.Text == "hopeless" {
		return false, steps.Abort("no use")
	}
	return res.Text == "good", nil
}

func feedback(text string) func(*steps.Context, agent.Result) (string, error) {
	return func(*steps.Context, agent.Result) (string, error) { return text, nil }
}

func TestOutcomes(t *testing.T) {
	var (
		good, bad = graphtest.Reply{Text: "good"}, graphtest.Reply{Text: "bad"}
		hopeless  = graphtest.Reply{Text: "hopeless"}
		broken    = graphtest.Reply{Text: "half", Error: "it broke"}
		once      = []string{"first|1|do"}
		over      = []string{"first|1|do", "retry 1|2|do"}
		fed       = []string{"first|1|do", "feedback 1|1|mend"}
	)
	for name, c := range map[string]struct {
		passOver bool
		onFail   steps.FailPolicy
		replies  []graphtest.Reply
		// The step's sessions, without OnReject and with it.
		without, with []string
		// next is what the following step sees: Has, Text and the Result's Text.
		next, failure string
	}{
		"passed over":      {passOver: true, next: "false//"},
		"passed":           {replies: []graphtest.Reply{good}, without: once, with: once, next: "true/GOOD/good"},
		"passed on retry":  {replies: []graphtest.Reply{bad, good}, without: over, with: fed, next: "true/GOOD/good"},
		"not OK, then OK":  {replies: []graphtest.Reply{broken, good}, without: over, with: fed, next: "true/GOOD/good"},
		"stop":             {replies: []graphtest.Reply{bad, bad}, without: over, with: fed, failure: `step "sent back": after 2 attempts, its gate rejected`},
		"stop, not OK":     {replies: []graphtest.Reply{bad, broken}, without: over, with: fed, failure: "it broke"},
		"skip":             {onFail: steps.Skip, replies: []graphtest.Reply{bad, bad}, without: over, with: fed, next: "false//bad"},
		"continue":         {onFail: steps.Continue, replies: []graphtest.Reply{bad, broken}, without: over, with: fed, next: "true/half/half"},
		"abort":            {replies: []graphtest.Reply{hopeless}, without: once, with: once, failure: `step "sent back": aborted: no use`},
		"abort and skip":   {onFail: steps.Skip, replies: []graphtest.Reply{hopeless}, without: once, with: once, next: "false//hopeless"},
		"abort, continued": {onFail: steps.Continue, replies: []graphtest.Reply{hopeless}, without: once, with: once, next: "true/hopeless/hopeless"},
	} {
		for _, onReject := range []string{"no OnReject", "", "mend"} {
			both(t, name+"/"+onReject, func(t *testing.T, mode graphtest.Option) {
				gates, want := 0, c.without
				step := steps.Step{
					Name: "sent back", Prompt: steps.Text("do"), Retries: 1, OnFail: c.onFail,
					When: func(*steps.Context) (bool, error) { return !c.passOver, nil },
					Gate: func(c *steps.Context, res agent.Result) (bool, error) {
						gates++
						return isGood(c, res)
					},
					Reduce: func(_ *steps.Context, res agent.Result) (any, error) { return strings.ToUpper(res.Text), nil },
				}
				if onReject != "no OnReject" {
					step.OnReject = feedback(onReject)
				}
				if onReject == "mend" {
					want = c.with
				}
				r := graphtest.Run(t, steps.Chain("outcomes", []steps.Step{step, {Name: "取词", Prompt: func(c *steps.Context) (string, error) {
					return fmt.Sprintf("%t/%s/%s", c.Has("sent back"), c.Text("sent back"), c.Result("sent back").Text), nil
				}}}), nil, mode, replies(c.replies...))

				for _, reply := range c.replies {
					if reply.Error == "" {
						gates--
					}
				}
				require.Zero(t, gates, "the gate sees each finished session once")
				if c.failure != "" {
					require.ErrorContains(t, r.Err, c.failure)
					require.Equal(t, want, seen(r))
					return
				}
				require.Equal(t, append(want[:len(want):len(want)], fmt.Sprintf("first|%d|%s", len(want)+1, c.next)), seen(r))
				output := map[string]string{"取词": c.next}
				if parts := strings.Split(c.next, "/"); parts[0] == "true" {
					output["sent back"] = parts[1]
				}
				require.Equal(t, output, graphtest.Output[map[string]string](t, r))
			})
		}
	}
}

func TestJoiningSessions(t *testing.T) {
	for name, c := range map[string]struct {
		second steps.Step
		want   []string
	}{
		"new":    {steps.Step{}, []string{"first|2|two", "retry 1|3|two"}},
		"resume": {steps.Step{ResumeFrom: "a"}, []string{"first|1|two", "retry 1|1|two"}},
		"fork":   {steps.Step{ResumeFrom: "a", Fork: true}, []string{"first|2<1|two", "retry 1|3<1|two"}},
		"fork with feedback": {
			steps.Step{ResumeFrom: "a", Fork: true, OnReject: feedback("mend")}, []string{"first|2<1|two", "feedback 1|2|mend"},
		},
	} {
		both(t, name, func(t *testing.T, mode graphtest.Option) {
			b := c.second
			b.Name, b.Prompt, b.Gate, b.Retries = "b", steps.Text("two"), isGood, 1
			r := graphtest.Run(t, steps.Chain("joins", []steps.Step{{Name: "a", Prompt: steps.Text("one")}, b}), nil,
				mode, replies(graphtest.Reply{}, graphtest.Reply{Text: "bad"}, graphtest.Reply{Text: "good"}))
			require.NoError(t, r.Err)
			require.Equal(t, append([]string{"first|1|one"}, c.want...), seen(r))
		})
	}
}

func TestGraphErrorsOutrankOnFail(t *testing.T) {
	never := func(*steps.Context) (bool, error) { return false, nil }
	misread := func(read func(*steps.Context)) func(*steps.Context, agent.Result) (bool, error) {
		return func(c *steps.Context, _ agent.Result) (bool, error) {
			read(c)
			return true, nil
		}
	}
	for want, c := range map[string]struct {
		a, b     steps.Step
		sessions int
	}{
		`"a", but that step ran no session`:             {steps.Step{When: never}, steps.Step{ResumeFrom: "a"}, 0},
		`cannot resume or fork the session of step "a"`: {steps.Step{}, steps.Step{ResumeFrom: "a"}, 2},
		`"typo" is not the name of a step`:              {steps.Step{Gate: misread(func(c *steps.Context) { c.Text("typo") })}, steps.Step{}, 1},
		`"slip" is not the name of a step`:              {steps.Step{Gate: misread(func(c *steps.Context) { c.Result("slip") })}, steps.Step{}, 1},
		`the value of "f" cannot be encoded`:            {steps.Step{Gate: misread(func(c *steps.Context) { c.Set("f", never) })}, steps.Step{}, 1},
		`the value of "n" does not fit int`: {steps.Step{Gate: misread(func(c *steps.Context) {
			c.Set("n", "one")
			_, _ = steps.Value[int](c, "n")
		})}, steps.Step{}, 1},
	} {
		c.a.Name, c.a.Prompt, c.a.OnFail = "a", steps.Text("one"), steps.Skip
		c.b.Name, c.b.Prompt, c.b.OnFail, c.b.Retries = "b", steps.Text("two"), steps.Skip, 1
		r := graphtest.Run(t, steps.Chain("faults", []steps.Step{c.a, c.b}), nil, replies(graphtest.Reply{}, graphtest.Reply{Gone: true}))
		require.ErrorContains(t, r.Err, "graph error")
		require.ErrorContains(t, r.Err, want)
		require.Len(t, r.Sessions, c.sessions, want)
	}
}

func TestCheckReportsEveryMistake(t *testing.T) {
	say := steps.Text("x")
	err := steps.Chain("wrong", []steps.Step{
		{Name: "a", Prompt: say, ResumeFrom: "b"},
		{Name: "b", Prompt: say, ResumeFrom: "b"},
		{Name: "a", Prompt: say},
		{Prompt: say},
		{Name: `q"uote`, Fork: true, Retries: -1},
		steps.WithGoal(steps.Step{Name: "work", Prompt: say}, steps.Goal("goal", "brief"), steps.Judging{}),
	}).Check()
	defects, ok := errors.AsType[*graph.Error](err)
	require.True(t, ok, err)
	wants := []string{
		`step 1, "a": ResumeFrom is "b", which names no earlier step`, `step 2, "b": ResumeFrom`, "an earlier step has the same name",
		"no Name", "no Prompt", "cannot be negative", "no ResumeFrom", `needs the step "goal"`,
	}
	require.Len(t, defects.Defects, len(wants), err)
	for i, d := range defects.Defects {
		require.Contains(t, d.Message, wants[i])
		require.Equal(t, "run_test.go", filepath.Base(d.File))
	}
	require.ErrorContains(t, steps.Chain("empty", nil).Check(), "at least one step")
}

func TestAGateAsksAndRunsAgentsOnce(t *testing.T) {
	both(t, "gate", func(t *testing.T, mode graphtest.Option) {
		reads := 0
		wf := steps.Chain("gated", []steps.Step{{
			Name: "a", Retries: 1,
			Prompt: func(c *steps.Context) (string, error) {
				reads++ // as a file would, it differs each time
				n, err := steps.Input[int64](c)
				return fmt.Sprint("read ", reads, " of ", n), err
			},
			Gate: func(c *steps.Context, _ agent.Result) (bool, error) {
				review, err := agent.Run(c, agent.Spec{}, "review")
				if err != nil {
					return false, err
				}
				c.Set("review", map[string]any{"by": review.SessionID, "n": int64(1<<62 + 1)})
				return graph.Ask[bool](c, "Good?")
			},
			OnReject: func(c *steps.Context, _ agent.Result) (string, error) { return c.Text("review"), nil },
		}, {Name: "b", Prompt: func(c *steps.Context) (string, error) {
			review, err := steps.Value[map[string]any](c, "review")
			return fmt.Sprint(review), err
		}}}, steps.Takes[int64]())
		r := graphtest.Run(t, wf, 7, mode, replies(), graphtest.Answer("Good?", false), graphtest.Answer("Good?", true))
		require.Equal(t, []string{
			"first|1|read 1 of 7", "gate 1|2|review", `feedback 1|1|{"by":"session-2","n":4611686018427387905}`, "gate 2|4|review",
			"first|5|map[by:session-4 n:4611686018427387905]",
		}, seen(r))
		require.NotContains(t, graphtest.Output[map[string]string](t, r), "review")
	})
}

func TestRunInAnyBody(t *testing.T) {
	both(t, "body", func(t *testing.T, mode graphtest.Option) {
		body := func(ctx context.Context) (string, error) {
			c := steps.NewContext(ctx)
			for range 2 {
				if _, err := steps.Run(c, steps.Step{Name: "draft", Prompt: func(c *steps.Context) (string, error) {
					return fmt.Sprint(c.Woke(), graph.Task(c).Attempt, c.Text("draft")), nil
				}}); err != nil {
					return "", err
				}
			}
			if graph.Task(ctx).Attempt == 1 {
				return "", errors.New("again")
			}
			return c.Text("draft"), nil
		}
		r := graphtest.Run(t, graph.New("plain", graph.Node(body, graph.Name("n"), graph.Start())), nil, mode, replies())
		require.Equal(t, []string{"draft / first|1|1 1", "draft / first|2|1 11 1", "draft / first|3|1 2", "draft / first|4|1 21 2"}, seen(r))
		require.Equal(t, "1 21 2", graphtest.Output[string](t, r))
	})
}

func TestContinuity(t *testing.T) {
	both(t, "runs", func(t *testing.T, mode graphtest.Option) {
		woke := func(text string) func(*steps.Context) (string, error) {
			return func(c *steps.Context) (string, error) { return fmt.Sprint(text, c.Woke()), nil }
		}
		all := []steps.Step{
			{Name: "a", Prompt: woke("start "), ResumePrompt: woke("again ")},
			{Name: "b", Prompt: steps.Text("b")},
			{Name: "c", Prompt: steps.Text("c"), ResumePrompt: steps.Text("never"), ResumeFrom: "a", Fork: true},
		}
		wf, dir := steps.Chain("daily", all), t.TempDir()
		run := func(wf *graph.Workflow, options ...graphtest.Option) *graphtest.Result {
			return graphtest.Run(t, wf, nil, append([]graphtest.Option{mode, replies(), graphtest.Workspace(dir)}, options...)...)
		}
		first := []string{"first|1|start 1", "first|2|b", "first|3<1|c"}
		require.Equal(t, first, seen(run(wf)))
		require.Equal(t, []string{"continued|1|again 2", "continued|2|b", "first|3<1|c"}, seen(run(wf)))

		r := run(wf, replies(graphtest.Reply{Gone: true}))
		require.Equal(t, []string{"continued|1|again 3", "first|2|start 3", "continued|2|b", "first|4<2|c"}, seen(r))
		require.Contains(t, r.Log, `The agent no longer has the session session-1, so step "a" starts over.`)
		require.Equal(t, "continued|2|again 4", seen(run(wf))[0])

		require.Equal(t, "first|1|start 5", seen(run(steps.Chain("daily", all, steps.Fresh())))[0])
		require.Equal(t, first, seen(run(steps.Chain("other", all))))

		copied := t.TempDir()
		require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
		require.Equal(t, "first|1|start 6", seen(run(wf, graphtest.Workspace(copied)))[0], "the session would work in the original")

		home := filepath.Join(dir, ".workbench/.chains/daily")
		for text, want := range map[string]string{`{"version": 2}`: "version 2", `{"vers`: "run with --new"} {
			save(t, filepath.Join(home, "lineage.json"), text)
			require.ErrorContains(t, run(wf).Err, want)
			require.Equal(t, first, seen(run(wf, graphtest.Fresh())))
		}
		archived, err := filepath.Glob(filepath.Join(home, "archive-*/lineage.json"))
		require.NoError(t, err)
		require.Len(t, archived, 2)
		require.Equal(t, "continued|1|again 2", seen(run(wf))[0])
	})
}

func TestTheWorkbenchIndexIsInTheFirstMessage(t *testing.T) {
	both(t, "index", func(t *testing.T, mode graphtest.Option) {
		dir, n := t.TempDir(), 0
		bench := filepath.Join(dir, ".workbench")
		wf := steps.Chain("bench", []steps.Step{{Name: "a", Prompt: func(c *steps.Context) (string, error) {
			w, err := c.Workbench()
			return w.Artifacts, err
		}}, {Name: "b", Prompt: steps.Text("b"), Gate: isGood, OnReject: feedback("good"), Retries: 1}})
		r := graphtest.Run(t, wf, nil, mode, graphtest.Workspace(dir), graphtest.Agents(func(s graphtest.Session) graphtest.Reply {
			n++
			save(t, filepath.Join(bench, "notes", fmt.Sprint(n, ".md")), "\ufeff\r\n# Findings\r\nMore.")
			save(t, filepath.Join(bench, "artifacts/dump"), "\x00\x01")
			return graphtest.Reply{Text: s.Prompt}
		}))
		require.NoError(t, r.Err)
		require.Equal(t, []string{"first|1|" + filepath.Join(bench, "artifacts"), "first|2|b", "feedback 1|2|good"}, seen(r))
		const index = "- artifacts/dump (2 bytes)\n- notes/1.md (22 bytes) Findings"
		require.True(t, strings.HasSuffix(r.Sessions[1].Prompt, index), r.Sessions[1].Prompt)
		require.Contains(t, r.Sessions[1].Prompt, bench)
		require.Contains(t, read(t, filepath.Join(bench, "INDEX.md")), index)
	})
}

func save(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
