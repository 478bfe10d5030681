package steps_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/graph/steps"
)

type object = map[string]any

var (
	brief    = steps.Brief{Goal: "Greet.", Acceptance: "- It greets.", Boundaries: "- None.", Unknowns: "- None."}
	achieved = graphtest.Reply{Value: object{"verdict": "achieved", "reason": "All there."}}
	notYet   = graphtest.Reply{Value: object{"verdict": "not_yet", "reason": "Nearly.", "failed": []object{{"check": "Check 1", "evidence": "It is mute."}}}}
	hopeless = graphtest.Reply{Value: object{"verdict": "unreachable", "reason": "There is no speaker."}}
)

// team plays every role. Each checklist is numbered, and the judges give the verdicts in order.
func team(verdicts ...graphtest.Reply) graphtest.Option {
	lists := 0
	return graphtest.Agents(func(s graphtest.Session) (r graphtest.Reply) {
		switch {
		case s.Agent == "clarifier":
			r = graphtest.Reply{Text: "Chatter.", Value: brief}
		case s.Agent == "coordinator":
			r.Value = object{"report": "Done.", "assignments": []object{}}
		case strings.HasPrefix(s.Prompt, "Turn this brief"):
			lists++
			r.Value = object{"checks": []string{fmt.Sprint("Check ", lists)}}
		case s.Agent == "judge":
			r, verdicts = verdicts[0], verdicts[1:]
		default:
			r.Text = "good"
		}
		return r
	})
}

// cast gives each session as its agent, label and id.
func cast(r *graphtest.Result) (lines []string) {
	for _, s := range r.Sessions {
		lines = append(lines, s.Agent+"|"+s.Label+"|"+strings.TrimPrefix(s.ID, "session-"))
	}
	return lines
}

func TestVerdicts(t *testing.T) {
	prose := graphtest.Reply{Text: "This is not achieved."}
	muddled := graphtest.Reply{Value: object{"verdict": "achieved", "reason": "Mostly.", "failed": []object{{"check": "Check 1", "evidence": "It is mute."}}}}
	const first, judged = "coordinator|first|3", "judge|judge 1|4"
	again := []string{first, judged, "coordinator|feedback 1|3", "judge|judge 2|6"}
	for name, c := range map[string]struct {
		rounds            int
		verdicts          []graphtest.Reply
		answers           []any
		want              []string
		feedback, failure string
	}{
		"achieved":      {verdicts: []graphtest.Reply{achieved}, want: []string{first, judged}},
		"not yet":       {verdicts: []graphtest.Reply{notYet, achieved}, want: again, feedback: "- Check 1\n  Seen: It is mute."},
		"muddled":       {verdicts: []graphtest.Reply{muddled, achieved}, want: again, feedback: "- Check 1\n  Seen: It is mute."},
		"out of rounds": {rounds: 2, verdicts: []graphtest.Reply{notYet, notYet}, want: again, failure: "after 2 attempts, judged not_yet: Nearly."},
		"three rounds by default": {
			verdicts: []graphtest.Reply{notYet, notYet, notYet}, failure: "after 3 attempts",
			want: append(again[:4:4], "coordinator|feedback 2|3", "judge|judge 3|8"),
		},
		"no verdict": {verdicts: []graphtest.Reply{prose, prose}, want: []string{first, judged, "judge|judge 1 / again|5"}, failure: "the judge gave no verdict"},
		"accepted":   {verdicts: []graphtest.Reply{hopeless}, answers: []any{"accept"}, want: []string{first, judged}},
		"unanswered": {verdicts: []graphtest.Reply{hopeless}, answers: []any{nil}, want: []string{first, judged}, failure: "aborted: the judge finds the goal unreachable"},
		"overruled":  {rounds: 1, verdicts: []graphtest.Reply{hopeless, achieved}, answers: []any{"overrule"}, want: again, feedback: "overruled"},
		"amended": {
			rounds: 1, verdicts: []graphtest.Reply{hopeless, achieved}, answers: []any{"amend", " ", "amend", "Print it instead."},
			want:     []string{first, judged, "judge|judge 1 / goal / first|5", "coordinator|feedback 1|3", "judge|judge 2|7"},
			feedback: "Print it instead.\n\nGo on with the work. The checklist is now:\n\n- Check 2",
		},
	} {
		both(t, name, func(t *testing.T, mode graphtest.Option) {
			dir := t.TempDir()
			options := []graphtest.Option{mode, team(c.verdicts...), graphtest.Workspace(dir)}
			for _, answer := range c.answers {
				options = append(options, graphtest.Answer("goal", answer))
			}
			r := graphtest.Run(t, steps.Starter(), steps.Request{Want: "Say hello", Rounds: c.rounds}, options...)
			require.Equal(t, append([]string{"clarifier|first|1", "judge|first|2"}, c.want...), cast(r))
			require.Len(t, r.Questions, len(c.answers))
			for _, s := range r.Sessions[1:] {
				require.NotContains(t, s.Prompt, "Chatter", "only the brief goes downstream")
				require.NotContains(t, s.Prompt, "{{")
			}
			if c.failure != "" {
				require.ErrorContains(t, r.Err, c.failure)
				return
			}
			require.Contains(t, r.Sessions[len(r.Sessions)-2].Prompt, c.feedback)
			output := graphtest.Output[struct{ Goal []string }](t, r)
			require.Contains(t, r.Sessions[len(r.Sessions)-1].Prompt, "<checklist>\n- "+output.Goal[0])
			if name == "amended" {
				require.Equal(t, []string{"Check 2"}, output.Goal)
				require.Contains(t, read(t, filepath.Join(dir, ".workbench/notes/starter/brief.md")), "Print it instead.")
			}
		})
	}
}

func TestTheOwnGateComesBeforeTheJudge(t *testing.T) {
	goal := steps.Goal("goal", "ask")
	work := steps.Step{Name: "work", Agent: agent.Spec{Name: "solo"}, Prompt: steps.Text("Work."), Gate: isGood, OnReject: feedback("The tests fail.")}
	r := graphtest.Run(t, steps.Chain("own", []steps.Step{{Name: "ask", Prompt: steps.Text("What?")}, goal, steps.WithGoal(work, goal, steps.Judging{})}), nil,
		team(achieved), graphtest.Agent("solo", graphtest.Reply{Text: "bad"}))
	require.NoError(t, r.Err)
	require.Equal(t, []string{"agent|first|1", "judge|first|2", "solo|first|3", "solo|feedback 1|3", "judge|judge 2|5"}, cast(r))
	require.Contains(t, r.Sessions[1].Prompt, "## Goal\n\ngood")
	require.Contains(t, r.Sessions[2].Prompt, "- Check 1")
	require.Equal(t, "The tests fail.", r.Sessions[3].Prompt)
}

func TestLaterRunsGoOnFromTheBrief(t *testing.T) {
	both(t, "runs", func(t *testing.T, mode graphtest.Option) {
		dir := t.TempDir()
		path := filepath.Join(dir, ".workbench/notes/starter/brief.md")
		run := func(request steps.Request, options ...graphtest.Option) *graphtest.Result {
			return graphtest.Run(t, steps.Starter(), request, append(options, mode, graphtest.Workspace(dir), team(achieved))...)
		}
		require.ErrorContains(t, run(steps.Request{}).Err, "say what you want")
		require.Equal(t, []string{"clarifier|first|1"}, cast(run(steps.Request{Want: "Say hello", ClarifyOnly: true})))

		// A person edits it, on Windows.
		edited := "\ufeffMine.\n" + strings.Replace(read(t, path), "Greet.", "Greet warmly.\n\n### Tone\n\nKind.", 1)
		save(t, path, strings.ReplaceAll(edited, "\n", "\r\n"))
		r := run(steps.Request{Want: "Say  hello"})
		require.Equal(t, []string{"judge|first|1", "coordinator|first|2", "judge|judge 1|3"}, cast(r))
		require.Equal(t, "Greet warmly.\n\n### Tone\n\nKind.", graphtest.Output[struct{ Brief steps.Brief }](t, r).Brief.Goal)
		require.Contains(t, r.Log[0], "Continuing with the brief in "+path)

		require.Equal(t, []string{"coordinator|continued|2", "judge|judge 1|2"}, cast(run(steps.Request{})), "the checklist stands")

		const words = "In French.\n## Boundaries\n{{brief}}"
		r = run(steps.Request{Want: words})
		require.Equal(t, []string{"judge|first|1", "coordinator|continued|2", "judge|judge 1|3"}, cast(r))
		require.Contains(t, r.Sessions[0].Prompt, "In French.")
		require.Contains(t, r.Sessions[1].Prompt, "says: "+words)
		require.Equal(t, "- None.", graphtest.Output[struct{ Brief steps.Brief }](t, r).Brief.Boundaries)
		require.Equal(t, []string{"coordinator|continued|2"}, cast(run(steps.Request{Want: words, NoGoal: true})))
		require.Equal(t, 1, strings.Count(read(t, path), "In French."))
		require.True(t, strings.HasPrefix(read(t, path), "Mine.\n"))

		save(t, path, "## Goal\nWave.\n")
		require.Contains(t, run(steps.Request{ClarifyOnly: true}).Sessions[0].Prompt, "<draft>\n## Goal\nWave.")
		save(t, path, "\xff\xfe#\x00")
		require.ErrorContains(t, run(steps.Request{}).Err, "not text in UTF-8")

		require.Equal(t, []string{"clarifier|first|1", "judge|first|2", "coordinator|first|3", "judge|judge 1|4"},
			cast(run(steps.Request{Want: "Other"}, graphtest.Fresh())))
		archived, err := filepath.Glob(filepath.Join(dir, ".workbench/.chains/starter/archive-*/starter/brief.md"))
		require.NoError(t, err)
		require.Len(t, archived, 1)
	})
}

func TestAJudgeRunsInAThrowawayCopy(t *testing.T) {
	both(t, "copy", func(t *testing.T, mode graphtest.Option) {
		dir := t.TempDir()
		save(t, filepath.Join(dir, "src/uncommitted.txt"), "work")
		save(t, filepath.Join(dir, ".trellis/token"), "secret")
		save(t, filepath.Join(dir, ".git"), "gitdir: /elsewhere")
		require.NoError(t, os.Symlink(filepath.Join(dir, "src"), filepath.Join(dir, "link")))
		r := graphtest.Run(t, steps.Starter(), steps.Request{Want: "x", JudgeCanRun: true}, mode, graphtest.Workspace(dir),
			graphtest.Agent("clarifier", graphtest.Reply{Value: brief}),
			graphtest.Agent("Turn this brief", graphtest.Reply{Value: object{"checks": []string{"It works."}}}),
			graphtest.Agent("coordinator", graphtest.Reply{Value: object{"report": "Done.", "assignments": []object{}}}),
			graphtest.Agents(func(s graphtest.Session) graphtest.Reply {
				require.Equal(t, "work", read(t, filepath.Join(s.Dir, "src/uncommitted.txt")))
				require.NoDirExists(t, filepath.Join(s.Dir, ".trellis"))
				require.NoFileExists(t, filepath.Join(s.Dir, ".git"))
				save(t, filepath.Join(s.Dir, "link/uncommitted.txt"), "spoilt")
				return achieved
			}))
		require.NoError(t, r.Err)
		require.Len(t, r.Sessions, 4)
		require.Equal(t, "work", read(t, filepath.Join(dir, "src/uncommitted.txt")))
		require.NoDirExists(t, r.Sessions[3].Dir)
	})
}

func TestDelegation(t *testing.T) {
	assign := func(names ...string) graphtest.Reply {
		all := []object{}
		for _, name := range names {
			all = append(all, object{"name": name, "brief": "Do " + name})
		}
		return graphtest.Reply{Value: object{"report": "So far.", "assignments": all}, CostUSD: 1}
	}
	chain := func(team steps.Team) []steps.Step {
		return []steps.Step{steps.Delegate(steps.Step{
			Name: "work", Agent: steps.Coordinator(), Prompt: steps.Text("Lead."),
			Reduce: func(_ *steps.Context, res agent.Result) (any, error) { return fmt.Sprint(res.Text, *res.CostUSD), nil },
		}, team)}
	}
	both(t, "waves", func(t *testing.T, mode graphtest.Option) {
		r := graphtest.Run(t, steps.Chain("team", chain(steps.Team{})), nil, mode,
			graphtest.Agent("Lead.", assign("a", "b")), graphtest.Agent("workers report", assign()),
			graphtest.Agent("Do a", graphtest.Reply{Text: strings.Repeat("é", 9000) + "A is done.", CostUSD: 2}),
			graphtest.Agent("Do b", graphtest.Reply{Error: "it broke"}))
		require.Equal(t, map[string]string{"work": "So far.4"}, graphtest.Output[map[string]string](t, r))
		require.Regexp(t, `^coordinator\|first\|1,worker [ab]\|first / wave 1\|2,worker [ab]\|first / wave 1\|3,coordinator\|first / reports 1\|1$`,
			strings.Join(cast(r), ","))
		require.NotContains(t, r.Sessions[1].Prompt, "Lead.")
		require.Contains(t, r.Sessions[1].Prompt, "# Workbench")
		last := r.Sessions[3]
		require.Equal(t, "session-1", last.Resume)
		require.Contains(t, last.Prompt, "A is done.\n\n## b\n\nFailed: it broke")
		require.Less(t, len(last.Prompt), 5000)
	})
	r := graphtest.Run(t, steps.Chain("endless", chain(steps.Team{Waves: 2})), nil, graphtest.Agents(func(graphtest.Session) graphtest.Reply { return assign("a") }))
	require.ErrorContains(t, r.Err, "had not finished after 2 waves")
	require.Len(t, r.Sessions, 5)
}

func TestOptionsSetAfterDelegateGoWithEveryTurn(t *testing.T) {
	work := steps.Delegate(steps.Step{Name: "work", Agent: steps.Coordinator(), Prompt: steps.Text("Lead."), ResumeFrom: "plan", Fork: true}, steps.Team{})
	work.Options = []agent.Option{agent.Label("mine")}
	r := graphtest.Run(t, steps.Chain("team", []steps.Step{{Name: "plan", Prompt: steps.Text("Plan.")}, work}), nil, team(),
		graphtest.Agent("Lead.", graphtest.Reply{Value: object{"report": "Begun.", "assignments": []object{{"name": "a", "brief": "Do a"}}}}))
	require.NoError(t, r.Err)
	require.Equal(t, []string{"agent|first|1", "coordinator|mine|2", "worker a|first / wave 1|3", "coordinator|mine|2"}, cast(r))
}

func TestARequestMayGoBackToAnEarlierOne(t *testing.T) {
	dir := t.TempDir()
	for _, want := range []string{"Greet", "Use tabs", "Use spaces", "Use tabs", "Use tabs"} {
		require.NoError(t, graphtest.Run(t, steps.Starter(), steps.Request{Want: want, ClarifyOnly: true}, graphtest.Workspace(dir), team()).Err)
	}
	saved := read(t, filepath.Join(dir, ".workbench/notes/starter/brief.md"))
	require.Equal(t, []string{"tabs", "spaces", "tabs"}, regexp.MustCompile("tabs|spaces").FindAllString(saved, -1))
}

func TestNegativeLimitsCostNothing(t *testing.T) {
	for _, request := range []steps.Request{{Want: "x", Rounds: -1}, {Want: "x", TimeoutSeconds: new(-1)}} {
		r := graphtest.Run(t, steps.Starter(), request, team())
		require.ErrorContains(t, r.Err, "can be negative")
		require.Empty(t, r.Sessions)
	}
}
