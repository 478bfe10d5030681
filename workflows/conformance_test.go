package workflows_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/graphtest"
	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
	"github.com/trellis-flow/trellis/internal/view"
)

func rules() []rule {
	return slices.Concat(routingRules(), graphErrorRules(), failureRules(), waitingRules())
}

func (r rule) check(t *testing.T, output, failure string, tasks []string) {
	t.Helper()
	if output != r.output || !strings.Contains(failure, r.failure) || (failure == "") != (r.failure == "") {
		t.Errorf("got output %s and failure %q; want %s and %q", output, failure, r.output, r.failure)
	}
	if slices.Sort(tasks); strings.Join(tasks, " ") != r.tasks {
		t.Errorf("got tasks %v, want %s", tasks, r.tasks)
	}
}

// bothWays runs a test on workflows as they are written, and with every node Quick.
func bothWays(t *testing.T, test func(*testing.T, func(rule) *graph.Workflow)) {
	t.Helper()
	plain := func(r rule) *graph.Workflow { return graph.New(r.name, r.nodes...) }
	for name, build := range map[string]func(rule) *graph.Workflow{"plain": plain, "quick": func(r rule) *graph.Workflow { return allQuick(plain(r)) }} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, build)
		})
	}
}

func TestRulesInMemory(t *testing.T) {
	t.Parallel()
	bothWays(t, rulesInMemory)
}

func rulesInMemory(t *testing.T, build func(rule) *graph.Workflow) {
	for _, r := range rules() {
		t.Run(r.name, func(t *testing.T) {
			var script []graphtest.Option
			for prompt, answer := range r.answers {
				script = append(script, graphtest.Answer(prompt, answer))
			}
			result := graphtest.Run(t, build(r), r.input, script...)
			var failure string
			if result.Err != nil {
				failure = result.Err.Error()
			}
			var tasks []string
			for _, task := range result.Tasks {
				tasks = append(tasks, fmt.Sprintf("%s:%s:%d", task.Node, task.Status, task.Attempts))
			}
			r.check(t, string(result.Output), failure, tasks)
		})
	}
}

func TestRulesOnTemporal(t *testing.T) {
	t.Parallel()
	bothWays(t, rulesOnTemporal)
}

func rulesOnTemporal(t *testing.T, build func(rule) *graph.Workflow) {
	h := hosttest.Start(t, "")
	all := rules()
	ids := make([]string, len(all))
	for i, r := range all {
		h.Add(build(r))
		ids[i] = h.Submit(r.name, r.input)
	}
	for i, r := range all {
		t.Run(r.name, func(t *testing.T) {
			h := h.For(t)
			for _, answer := range r.answers {
				if answer != nil {
					q := h.Questions(ids[i], 1)[0]
					h.Answer(q, r.answers[q.Prompt])
				}
			}
			run := h.Ended(ids[i])
			var failure string
			if run.Error != nil {
				failure = run.Error.Code + ": " + run.Error.Message
			}
			var tasks []string
			for _, task := range h.Tasks(ids[i], view.TaskQuery{}) {
				tasks = append(tasks, fmt.Sprintf("%s:%s:%d", task.Node, task.Status, task.Attempt))
			}
			r.check(t, string(run.Output), failure, tasks)
		})
	}
}
