package session

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/wire"
)

const steerable = `
[[reply]]
match = 'The person says: (\w+)'
say = "Heard {{1}}."
[[reply]]
match = '^No value'
steps = [{submit = 2}]
[[reply]]
match = 'count'
steps = [{submit = 1}, {say = "Counted."}, {wait = "go"}]
[[reply]]
match = 'ask'
steps = [{tool = "deploy", permission = true}]
[[reply]]
steps = [{say = "Begun."}, {wait = "go"}]
say = "Ended."
`

func message(text string) wire.Message { return wire.Message{Text: wire.Text(text)} }

func (r *rig) awaitText(text string) {
	r.t.Helper()
	require.EventuallyWithT(r.t, func(c *assert.CollectT) { assert.Contains(c, r.shown(wire.ChunkText), text) }, time.Minute, 10*time.Millisecond)
}

func TestAMessageIsDeliveredInTheTurnOrAfterIt(t *testing.T) {
	t.Parallel()
	for lacks, want := range map[string]string{"": "Begun.Heard left.Ended.", `"steering"`: "Begun.Ended.\n\nHeard left."} {
		r := newRig(t, fmt.Sprintf("lacks = [%s]\n", lacks)+steerable)
		job := r.job(wire.AgentRequest{})
		done := r.start(t.Context(), job)
		r.awaitText("Begun.")
		r.inbox <- message("left")
		if lacks == "" {
			r.awaitText("Heard left.")
		}
		r.agent.Release("go")
		o := <-done
		if o.Progress.Delivered == 0 { // the turn ended first, so the run starts another job
			job.Progress, job.Messages = o.Progress, []wire.Message{message("left")}
			o = r.step(job)
		}
		assert.Equal(t, []any{want, 1, "left"}, []any{r.result(o).Text, o.Progress.Delivered, r.shown(wire.ChunkMessage)})
	}
}

func TestAMessageThatComesAsTheSessionEndsOpensItAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, steerable)
	r.agent.Release("go")
	job := r.job(wire.AgentRequest{Prompt: "count", Schema: json.RawMessage(`{"type":"integer"}`)})
	o := r.step(job)
	first := r.result(o)
	job.Progress, job.Messages = o.Progress, []wire.Message{message("again")}
	second := r.finish(job)
	assert.Equal(t, []string{"1", "2", first.SessionID}, []string{string(first.Value), string(second.Value), second.SessionID})
}

func TestAValueFromBeforeAMessageDoesNotCount(t *testing.T) {
	t.Parallel()
	r := newRig(t, steerable)
	done := r.start(t.Context(), r.job(wire.AgentRequest{Prompt: "count", Schema: json.RawMessage(`{"type":"integer"}`)}))
	r.awaitText("Counted.")
	r.inbox <- message("wrong")
	r.awaitText("Heard wrong.")
	r.agent.Release("go")
	assert.JSONEq(t, "2", string(r.result(<-done).Value))
}

func TestAMessageOfATurnThatWasCutShortIsRepeated(t *testing.T) {
	t.Parallel()
	r := newRig(t, steerable)
	ctx, cancel := context.WithCancel(t.Context())
	job := r.job(wire.AgentRequest{})
	done := r.start(ctx, job)
	r.awaitText("Begun.")
	r.inbox <- message("left")
	r.awaitText("Heard left.")
	cancel()
	job.Progress, job.Messages = (<-done).Progress, []wire.Message{message("left")}
	r.agent.Release("go")
	require.True(t, r.finish(job).OK)
	last := r.agent.Await(3)[2]
	assert.True(t, last.Interrupted)
	assert.Contains(t, last.Message, "The person says: left")
	assert.Equal(t, "left", r.shown(wire.ChunkMessage), "the transcript has it once")
}

func TestAnInterruptWithdrawsAPermissionRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t, steerable)
	r.permit = func(ctx context.Context, _ wire.Question) (wire.Reply, error) {
		r.inbox <- wire.Message{Text: wire.Text("no"), Interrupt: true}
		<-ctx.Done()
		return wire.Reply{}, ctx.Err()
	}
	res := r.call(wire.AgentRequest{Prompt: "ask"})
	assert.Equal(t, []any{true, "Heard no.", 1}, []any{res.OK, res.Text, res.Attempts})
	assert.Contains(t, r.logged(), "engine: permission request withdrawn, as the agent no longer waits for it: deploy")
}
