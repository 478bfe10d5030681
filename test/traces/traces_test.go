package traces

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/test/traces/internal/flows"
)

// script is for flows.Feature. The builder's tool lasts until the file "built" exists.
const script = `
[[reply]]
agent = "planner"
steps = [
  { run = "env > $SCRIPT_DIR/env # ` + flows.Private + `" },
  { write = "plan.txt", text = "` + flows.Private + `", permission = true },
  { limit = "5h" },
  { cost = 0.25 },
  { tokens = [100, 20] },
]
say = "` + flows.Private + `"

[[reply]]
agent = "builder"
steps = [{ run = "touch $SCRIPT_DIR/building; until [ -e $SCRIPT_DIR/built ]; do sleep 0.05; done" }]
say = "` + flows.Private + `"
`

// feature is a run of flows.Feature, whose agent's script is in dir.
type feature struct {
	*hosttest.Client
	t       *testing.T
	id, dir string
}

// untilBuilding starts the run, and takes it as far as the middle of the builder's tool call.
func untilBuilding(t *testing.T, host *hosttest.Client, dir string) feature {
	t.Helper()
	run, err := host.API.Submit(t.Context(), "feature", view.Submission{Title: flows.Private, Workspace: t.TempDir()})
	require.NoError(t, err)
	f := feature{host, t, run.ID, dir}
	f.Answer(f.Questions(f.id, 1)[0], "allow")
	f.Until("the planner meets its usage limit", func() bool { return !f.Run(f.id).LimitedUntil.IsZero() })
	_, err = f.API.Retry(t.Context(), f.id, view.RetryRun{})
	require.NoError(t, err)
	f.Until("the builder is at work", func() bool {
		_, err := os.Stat(filepath.Join(dir, "building"))
		return err == nil
	})
	return f
}

func (f feature) untilAsking() view.Request {
	require.NoError(f.t, os.WriteFile(filepath.Join(f.dir, "built"), nil, 0o600))
	return f.Questions(f.id, 1)[0]
}

func (f feature) finish(q view.Request) {
	f.Answer(q, flows.Private)
	_, err := f.API.Signal(f.t.Context(), f.id, view.Signal{Key: "ci", Value: json.RawMessage(strconv.Quote(flows.Private))})
	require.NoError(f.t, err)
	f.Output(f.id)
}

func TestARunIsOneTraceThroughRestartsAndNewHistories(t *testing.T) {
	c, dir := collect(t, "http/protobuf"), t.TempDir()
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "key=collectors-key")
	t.Setenv("OTEL_SERVICE_NAME", "agents")
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "team=search")
	h := hosttest.Start(t, "history_events = 25\n"+hosttest.ScriptedAgent(t, dir, script), flows.Feature, flows.Patch)
	f := untilBuilding(t, h.Client, dir)
	h.Restart(flows.Feature, flows.Patch)
	q := f.untilAsking()
	stopped := time.Now()
	h.Restart(flows.Feature, flows.Patch)
	f.finish(q)
	run := h.Run(f.id)
	require.NoError(t, h.Server.Close())

	all := c.all()
	assert.Equal(t, `
invoke_workflow feature: completed
  attempt plan: done
    invoke_agent planner: ok
      execute_tool execute: completed
      execute_tool edit: completed
      wait permission: answered
      wait usage_limit: done
    wait child: done
      invoke_workflow patch: completed
        attempt work: done
          invoke_agent builder: ok
            execute_tool execute: interrupted
            execute_tool execute: completed
  attempt approve: done
    wait question: answered
    wait sleep: done
    wait signal: done
`, all.tree(t))
	root, question := all.one(t, "invoke_workflow feature"), all.one(t, "wait question")
	assert.WithinDuration(t, run.Created, root.start, time.Millisecond)
	assert.WithinDuration(t, run.Ended, root.end, time.Millisecond)
	assert.WithinRange(t, stopped, question.start, question.end)
	assert.Subset(t, all.one(t, "invoke_agent planner").attributes, map[string]string{
		"service.name": "agents", "team": "search", "trellis.run.id": f.id, "trellis.task.id": "t1", "trellis.session.cost_usd": "0.25",
		"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner", "gen_ai.workflow.name": "feature",
		"gen_ai.usage.input_tokens": "100", "gen_ai.usage.output_tokens": "20",
	})
	assert.NotContains(t, string(c.raw), flows.Private)
	assert.NotContains(t, string(c.raw), "SCRIPT_DIR")

	assert.Equal(t, "collectors-key", c.key)
	inherited, err := os.ReadFile(filepath.Join(dir, "env"))
	require.NoError(t, err)
	assert.Contains(t, string(inherited), "OTEL_EXPORTER_OTLP_ENDPOINT")
	assert.NotContains(t, string(inherited), "collectors-key")
}

func TestAReopenedRunKeepsItsTraceAndAForkOrANewRunOfItsIDDoesNot(t *testing.T) {
	c := collect(t, "grpc")
	h := hosttest.Start(t, "", flows.Flaky)
	ok := func(_ any, err error) {
		t.Helper()
		require.NoError(t, err)
	}
	submission := view.Submission{ID: "again", Workspace: t.TempDir()}
	ok(h.API.Submit(t.Context(), "flaky", submission))
	h.Ended("again")
	ok(h.API.Edit(t.Context(), "again", view.Edit{Title: new("which ends nothing")}))
	ok(h.API.Retry(t.Context(), "again", view.RetryRun{}))
	h.Output("again")
	ok(h.API.Fork(t.Context(), "again", "t1", view.Fork{ID: "fork", InPlace: true}))
	h.Ended("fork")
	require.NoError(t, h.API.Delete(t.Context(), "again"))
	deleted := time.Now()
	ok(h.API.Submit(t.Context(), "flaky", submission))
	h.Ended("again")
	require.NoError(t, h.Server.Close())

	const failed = "\ninvoke_workflow flaky: failed\n  attempt try: failed\n"
	first := c.all().ofRun("again").where(func(s span) bool { return s.start.Before(deleted) })
	second, fork := c.all().where(func(s span) bool { return s.start.After(deleted) }), c.all().ofRun("fork")
	assert.Equal(t, failed+"  invoke_workflow flaky: completed\n    attempt try: done\n", first.tree(t))
	assert.Equal(t, failed, second.tree(t))
	assert.Equal(t, failed, fork.tree(t))
	assert.NotEqual(t, first[0].trace, second[0].trace)
	assert.NotEqual(t, first[0].trace, fork[0].trace)
	root := first.where(func(s span) bool { return s.parent == "" })[0]
	assert.Equal(t, []string{root.id}, fork.one(t, "invoke_workflow flaky").links)
	assert.Equal(t, "dead_letter", root.attributes["error.type"])
	assert.NotContains(t, string(c.raw), flows.Private)
}

func TestARunThatIsResetKeepsItsTrace(t *testing.T) {
	c := collect(t, "http/protobuf")
	h := hosttest.Start(t, "", flows.Flaky)
	id := h.Submit("flaky", nil)
	h.Ended(id)
	h.Temporal.CLI(t, "workflow", "reset", "-w", id, "--type", "FirstWorkflowTask", "--reason", "test")
	h.Until("the run has ended twice", func() bool { return len(c.all().named("invoke_workflow flaky")) == 2 })

	all := c.all()
	require.Len(t, all, 4)
	runs, attempts := all.named("invoke_workflow flaky"), all.named("attempt try")
	assert.NotEqual(t, attempts[0].id, attempts[1].id)
	assert.Equal(t, "\ninvoke_workflow flaky: failed\n  attempt try: failed\n  attempt try: failed\n", append(attempts, runs[1]).tree(t))
}

// Temporal's server reads the same variables, and does not start with any protocol but gRPC.
func TestAHostThatRunsItsOwnTemporalSendsOnlyItsOwnSpans(t *testing.T) {
	c := collect(t, "http/protobuf")
	setVariables(t, "TRACES_EXPORTER=otlp EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf")
	h := hosttest.Spawn(t, t.TempDir(), filepath.Join(hosttest.Root(), "test", "traces", "internal", "flows")+":Flaky")
	h.Ended(h.Submit("flaky", nil))
	h.Signal(syscall.SIGTERM)
	assert.Equal(t, "\ninvoke_workflow flaky: failed\n  attempt try: failed\n", c.all().tree(t))
}

func TestASpanThatBeganOnAHostThatDoesNotTraceIsWhole(t *testing.T) {
	c, dir := collect(t, "http/protobuf"), t.TempDir()
	t.Setenv("OTEL_SDK_DISABLED", "true")
	h := hosttest.Start(t, hosttest.ScriptedAgent(t, dir, script), flows.Feature, flows.Patch)
	f := untilBuilding(t, h.Client, dir)
	q := f.untilAsking()
	t.Setenv("OTEL_SDK_DISABLED", "")
	h.Restart(flows.Feature, flows.Patch)
	f.finish(q)
	require.NoError(t, h.Server.Close())

	assert.Equal(t, `
invoke_workflow feature: completed
  attempt approve: done
    wait question: answered
    wait sleep: done
    wait signal: done
`, c.all().tree(t))
	assert.WithinDuration(t, q.Created, c.all().one(t, "wait question").start, time.Millisecond)
}

func TestSamplingKeepsOrDropsWholeRuns(t *testing.T) {
	c := collect(t, "http/protobuf")
	t.Setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
	t.Setenv("OTEL_TRACES_SAMPLER_ARG", "0.5")
	h := hosttest.Start(t, "", flows.Flaky)
	var runs []string
	for range 30 {
		runs = append(runs, h.Submit("flaky", nil))
	}
	for _, id := range runs {
		h.Ended(id)
	}
	require.NoError(t, h.Server.Close())

	sizes := map[int]bool{}
	for _, id := range runs {
		sizes[len(c.all().ofRun(id))] = true
	}
	assert.Equal(t, map[int]bool{0: true, 2: true}, sizes)
}
