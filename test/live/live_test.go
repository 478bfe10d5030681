package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestMain(m *testing.M) {
	faketest.Main()
	os.Exit(m.Run())
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return v
	}
}

type body = func(ctx context.Context, prompt string) (string, error)

func flow(do body) *graph.Workflow {
	return graph.New("work", graph.Node(do, graph.Name("work"), graph.Start(), graph.Retries(0)))
}

func once(ctx context.Context, prompt string) (string, error) {
	res, err := agent.Run(ctx, agent.Spec{}, prompt)
	return res.Text, err
}

type rig struct {
	*hosttest.Host
	t     *testing.T
	agent *faketest.Agent
	// settings are those of its first host.
	settings string
}

func start(t *testing.T, script, settings string, do body) *rig {
	r := &rig{t: t, agent: faketest.New(t, script)}
	r.settings = fmt.Sprintf("blobs = %q\ndefault_agent = 'scripted'\nagents.scripted.command = %s\n%s", t.TempDir(), must(json.Marshal(r.agent.Command))(t), settings)
	r.Host = hosttest.Start(t, r.settings, flow(do))
	return r
}

func (r *rig) submit(prompt string, budget *float64) string {
	return must(r.API.Submit(r.t.Context(), "work", view.Submission{Input: must(json.Marshal(prompt))(r.t), Workspace: r.t.TempDir(), BudgetUSD: budget}))(r.t).ID
}

func (r *rig) task(run string) view.Task { return must(r.API.Task(r.t.Context(), run, "t1"))(r.t) }

func (r *rig) prompts() (all []string) {
	for _, seen := range r.agent.Seen() {
		all = append(all, strings.TrimSpace(seen.Opened+" "+seen.Prompt+seen.Message))
	}
	return all
}

const heard = "[[reply]]\nmatch = 'The person says: (\\w+)'\nsteps = [{cost = 0.25}]\nsay = 'Heard {{1}}.'\n"

func TestAMessageFromAnotherHostWaitsThroughARestart(t *testing.T) {
	t.Parallel()
	r := start(t, "lacks = ['steering']\n"+heard+"[[reply]]\nsteps = [{tool = 'look'}, {wait = 'go'}]", "", once)
	other, id := r.Beside(r.settings), r.submit("dig", nil)
	r.agent.Await(1)
	steer := func(m view.Message) error {
		_, err := other.API.Steer(t.Context(), id, "t1", m)
		return err
	}
	assert.Equal(t, view.CodeInvalid, view.CodeOf(steer(view.Message{Text: " "})))
	assert.Equal(t, view.CodeInvalid, view.CodeOf(steer(view.Message{Text: strings.Repeat("x", 65<<10)})))
	assert.Equal(t, view.CodeConflict, view.CodeOf(steer(view.Message{Text: "x", Session: "nobody"})))
	require.NoError(t, steer(view.Message{Text: "left"}))
	assert.False(t, r.task(id).Sessions[0].Messages[0].Delivered)

	r.Restart(flow(once))
	r.agent.Release("go")
	assert.Contains(t, r.Output(id), "Heard left.")
	assert.True(t, r.task(id).Sessions[0].Messages[0].Delivered)
	assert.Contains(t, r.Log(id), "sent the agent a message: left")
	assert.Equal(t, view.CodeConflict, view.CodeOf(steer(view.Message{Text: "late"})))
}

// Messages are sent for as long as they are taken, so that some come just as the session ends.
func TestEveryMessageThatWasTakenIsDelivered(t *testing.T) {
	t.Parallel()
	r := start(t, "[[reply]]\nsteps = [{say = 'Begun.'}, {sleep = '100ms'}]", "", once)
	for pause := 50 * time.Millisecond; pause < 400*time.Millisecond; pause += 50 * time.Millisecond {
		id, sent := r.submit("dig", nil), []string(nil)
		r.Until("the session has begun", func() bool { return len(r.task(id).Sessions) > 0 })
		for len(sent) < 8 {
			word := fmt.Sprintf("%s-%d;", id, len(sent))
			if _, err := r.API.Steer(t.Context(), id, "t1", view.Message{Text: word, Interrupt: len(sent) == 2}); err != nil {
				require.Equal(t, view.CodeConflict, view.CodeOf(err), err)
				break
			}
			sent = append(sent, word)
			time.Sleep(pause)
		}
		r.Output(id)
		for _, word := range sent {
			assert.Contains(t, strings.Join(r.prompts(), " "), word)
		}
	}
}

func TestGaugesStayOutOfTheHistory(t *testing.T) {
	t.Parallel()
	r := start(t, "[[reply]]\nsteps = [{tool = 'look'}, {cost = 0.0001, repeat = 10000}, {context = [30, 100]}, {wait = 'go'}]", "", once)
	free, budgeted := r.submit("dig", nil), r.submit("dig", new(2.0))
	for _, id := range []string{free, budgeted} {
		r.Until("the gauges show all the readings", func() bool {
			s := r.task(id).Sessions
			return len(s) == 1 && s[0].Context == view.Context{Used: 30, Size: 100}
		})
		m := must(r.API.Manifest(t.Context(), id))(t)
		for _, cost := range []*float64{r.Run(id).CostUSD, m.CostUSD, m.Nodes["work"].CostUSD, m.Sessions[0].CostUSD} {
			assert.InDelta(t, 1, *cost, 1e-6)
		}
		assert.Equal(t, []int{1, 1}, []int{m.Sessions[0].Turns, r.Run(id).Sessions})
	}
	r.Until("the list has the cost of the run with a budget, to a twentieth of that", func() bool {
		cost := must(r.API.AllRuns(t.Context(), view.RunQuery{IDPrefix: budgeted}, 0))(t).Runs[0].CostUSD
		return cost != nil && *cost > 0.89
	})
	r.agent.Release("go")
	for _, id := range []string{free, budgeted} {
		assert.InDelta(t, 1, *r.Ended(id).CostUSD, 1e-6)
		var history struct{ Events []json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(r.Temporal.CLI(t, "workflow", "show", "-w", id, "-o", "json")), &history))
		t.Logf("%d events, with a budget: %t", len(history.Events), id == budgeted)
		assert.Less(t, len(history.Events), 100)
	}
}

func TestAUsageLimitHoldsNoSlotAndSpendsNoRetry(t *testing.T) {
	t.Parallel()
	r := start(t, "[[reply]]\nmatch = 'long'\nsteps = [{tool = 'look'}, {limit = '5h'}]\nsay = 'Late.'\n[[reply]]\nsteps = [{limit = '1s'}]\nsay = 'Soon.'",
		"max_agents = 1\n", once)
	require.NoError(t, r.Server.Replace(t.Context(), flow(once), trellis.InPool("one", 1)))
	long := r.submit("long", nil)
	r.Until("it waits", func() bool { return !r.Run(long).LimitedUntil.IsZero() })
	require.Equal(t, "one", r.Run(long).Pool)
	assert.False(t, faketest.Running(r.agent.Seen()[0].PID))
	assert.Equal(t, `"Soon."`, r.Output(r.submit("short", nil)))

	r.Restart(flow(once))
	task := r.task(long)
	assert.WithinDuration(t, time.Now().Add(5*time.Hour), task.Sessions[0].LimitedUntil, 30*time.Minute)
	assert.Equal(t, machine.TaskWaiting, task.Status)
	must(r.API.Retry(t.Context(), long, view.RetryRun{}))(t)
	assert.Equal(t, `"Late."`, r.Output(long))
	task = r.task(long)
	assert.Equal(t, []int{1, 1, 0}, []int{task.Attempt, len(task.Sessions), task.Sessions[0].Interruptions})
}

// checked plans, asks, and has two agents work, of which the first must have heard something.
func checked(ctx context.Context, _ string) (string, error) {
	if _, err := agent.Run(ctx, agent.Spec{}, "plan"); err != nil {
		return "", err
	}
	if _, err := graph.Ask[bool](ctx, "Go?"); err != nil {
		return "", err
	}
	return graph.Once(ctx, "build", func(ctx context.Context) (string, error) {
		all, err := agent.All(ctx, agent.Call{Spec: agent.Spec{Name: "a"}, Prompt: "build"}, agent.Call{Spec: agent.Spec{Name: "b"}, Prompt: "build"})
		if err == nil && all[0].Text != "Heard right." {
			err = errors.New("not yet")
		}
		return all[0].Text + all[1].Text, err
	})
}

func TestARetryWithWordsGoesOnFromTheLastCall(t *testing.T) {
	t.Parallel()
	r := start(t, heard+"[[reply]]\nsteps = [{cost = 1.0}]\nsay = 'Built.'", "", checked)
	id := r.submit("", nil)
	r.Answer(r.Questions(id, 1)[0], true)
	require.Equal(t, machine.Failed, r.Ended(id).Status)
	_, err := r.API.RetryTaskWith(t.Context(), id, "t1", view.Retry{Say: new("wrong")})
	require.ErrorContains(t, err, "several sessions")

	must(r.API.RetryTaskWith(t.Context(), id, "t1", view.Retry{Say: new("wrong"), Session: "a"}))(t)
	require.Equal(t, machine.Failed, r.Ended(id).Status)
	r.Restart(flow(checked))
	must(r.API.RetryTaskWith(t.Context(), id, "t1", view.Retry{Say: new("right"), Session: "a"}))(t)
	assert.Equal(t, `"Heard right.Built."`, r.Output(id))
	assert.Equal(t, []string{"new plan", "new build", "new build", "resume The person says: wrong", "resume The person says: right"}, r.prompts())
	assert.Equal(t, []any{3.5, 5}, []any{*r.Run(id).CostUSD, len(r.task(id).Sessions)})
}

func TestWordsGoToThePromptOfAnotherCall(t *testing.T) {
	t.Parallel()
	r := start(t, heard+"[[reply]]\nmatch = 'old'\nsteps = [{say = 'No.'}, {stop = 'refusal'}]\n[[reply]]\nsay = 'New.'", "", once)
	id := r.submit("old", nil)
	require.Equal(t, machine.Failed, r.Ended(id).Status)
	r.Restart(flow(func(ctx context.Context, _ string) (string, error) { return once(ctx, "other ") }))
	must(r.API.RetryTaskWith(t.Context(), id, "t1", view.Retry{Say: new("please")}))(t)
	r.Output(id)
	assert.Equal(t, []string{"new old", "new other The person says: please"}, r.prompts())
}

func TestARetryAfterAFailureOfSetUpPaysForNothingTwice(t *testing.T) {
	t.Parallel()
	r := start(t, "[[reply]]\nmatch = 'build'\nsteps = [{tool = 'look'}, {cost = 1.0}, {fail = 'bad key', kind = 'authentication_failed'}]\nsay = 'Built.'\n"+
		"[[reply]]\nsteps = [{cost = 1.0}]\nsay = 'Planned.'", "",
		func(ctx context.Context, _ string) (string, error) {
			_, planned := once(ctx, "plan")
			if _, err := graph.Ask[bool](ctx, "Go?"); errors.Join(planned, err) != nil {
				return "", errors.Join(planned, err)
			}
			return once(ctx, "build")
		})
	id := r.submit("", nil)
	r.Answer(r.Questions(id, 1)[0], true)
	require.Equal(t, machine.Failed, r.Ended(id).Status)
	must(r.API.Retry(t.Context(), id, view.RetryRun{}))(t)
	assert.Equal(t, `"Built."`, r.Output(id))
	assert.Equal(t, []any{2.0, []string{"new plan", "new build", "resume"}}, []any{*r.Run(id).CostUSD, r.prompts()})
}

func TestAnAnswerOutlastsFailuresOfSetUp(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := start(t, "[[reply]]\nmatch = 'dig'\nsteps = [{ask = 'Which?'}]\n[[reply]]\nsay = 'Done.'", "", func(ctx context.Context, prompt string) (string, error) {
		res, err := agent.Run(ctx, agent.Spec{CanAsk: true}, prompt, agent.In(dir))
		return res.Dir, err
	})
	id := r.submit("dig", nil)
	question := r.Questions(id, 1)[0]
	require.NoError(t, os.Remove(dir))
	r.Answer(question, "the blue one")
	require.Equal(t, machine.Failed, r.Ended(id).Status)
	must(r.API.Retry(t.Context(), id, view.RetryRun{}))(t)
	require.Equal(t, machine.Failed, r.Ended(id).Status, "it must not go on in another directory")

	require.NoError(t, os.Mkdir(dir, 0o700))
	must(r.API.Retry(t.Context(), id, view.RetryRun{}))(t)
	assert.Equal(t, strconv.Quote(dir), r.Output(id))
	require.Len(t, r.prompts(), 2)
	assert.Contains(t, r.prompts()[1], "The person answered: the blue one")
}

func TestAChildsFailureOfSetUpCostsItsParentNothingTwice(t *testing.T) {
	t.Parallel()
	r := start(t, "[[reply]]\nmatch = 'build'\nsteps = [{say = 'So. '}, {fail = 'bad key', kind = 'authentication_failed'}]\nsay = 'Built.'\n[[reply]]\nsay = 'Planned.'", "",
		func(ctx context.Context, prompt string) (string, error) {
			if text, err := once(ctx, prompt); err != nil || prompt == "build" {
				return text, err
			}
			return graph.Call[string](ctx, "work", "build")
		})
	id := r.submit("plan", nil)
	require.Equal(t, machine.Failed, r.Ended(id).Status)
	must(r.API.Retry(t.Context(), id, view.RetryRun{}))(t)
	assert.Equal(t, `"Built."`, r.Output(id))
	assert.Equal(t, []string{"new plan", "new build", "resume"}, r.prompts())
}

func TestAMessageStandsThroughARetry(t *testing.T) {
	t.Parallel()
	r := start(t, heard+"[[reply]]\nsteps = [{wait = 'go'}, {stop = 'refusal'}]\ntimes = 1\n[[reply]]\nsay = 'Dug.'", "", once)
	id := r.submit("dig", nil)
	r.agent.Await(1)
	must(r.API.Steer(t.Context(), id, "", view.Message{Text: "left"}))(t)
	r.agent.Await(2)
	r.agent.Release("go")
	require.Equal(t, machine.Failed, r.Ended(id).Status)
	must(r.API.Retry(t.Context(), id, view.RetryRun{}))(t)
	assert.Equal(t, `"Heard left.Dug."`, r.Output(id))
}

func TestWordsAreRefusedWhereTheNewWorkWouldNotBeMerged(t *testing.T) {
	t.Parallel()
	r := start(t, heard+"[[reply]]\nsteps = [{write = 'a', text = 'a'}]", "", func(ctx context.Context, how string) (string, error) {
		res, err := agent.Run(ctx, agent.Spec{Isolate: true}, "write")
		if err == nil {
			_, err = graph.Once(ctx, "land", func(ctx context.Context) (done bool, err error) {
				if how == "merge" {
					_, err = agent.Merge(ctx, "", res.Branch)
				}
				return true, err
			})
		}
		return "", errors.Join(err, errors.New("the check fails"))
	})
	retry := func(how string) (view.Acted, error) {
		id := must(r.API.Submit(t.Context(), "work", view.Submission{Input: []byte(`"` + how + `"`), Workspace: faketest.Repository(t, nil)}))(t).ID
		require.Equal(t, "node work: the check fails", r.Ended(id).Error.Message)
		return r.API.RetryTaskWith(t.Context(), id, "t1", view.Retry{Say: new("more")})
	}
	_, err := retry("merge")
	require.ErrorContains(t, err, `has merged in graph.Once("land")`)
	assert.Contains(t, must(retry("other"))(t).Warning, "keep their values, so they will not see its new work: land")
}
