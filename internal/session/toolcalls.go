package session

import (
	"cmp"
	"context"
	"time"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

// ToolCall is a tool call that has ended. It has no title, arguments or output, any of which may hold a command or a prompt.
type ToolCall struct {
	// ID is the agent's, and is unique among the calls for the prompt that was sent at Prompted.
	ID       string
	Prompted time.Time
	// Parent is the call that launched the sub-agent which made this one, if one did.
	Parent string
	// Name is the tool's or, if the agent gives none, its kind. It is empty for a call that was lost.
	Name    string
	Started time.Time
	Outcome ToolOutcome
}

// ToolOutcome says how a tool call ended.
type ToolOutcome string

// The ways in which a tool call ends.
const (
	ToolCompleted = ToolOutcome(acp.ToolCallStatusCompleted)
	ToolFailed    = ToolOutcome(acp.ToolCallStatusFailed)
	// ToolInterrupted was under way when its turn was stopped or its agent ended, and ToolLost when its host did.
	ToolInterrupted ToolOutcome = "interrupted"
	ToolLost        ToolOutcome = "lost"
)

// maxToolName bounds a name, which is the agent's to choose.
const maxToolName = 100

// reportTool needs j.mu.
func (j *job) reportTool(id acp.ToolCallId, call *toolCall, outcome ToolOutcome) {
	if report := j.runner.opts.ToolCalls; report != nil {
		name := clip.Head(j.secrets.Mask(cmp.Or(call.Name, string(call.Kind), string(acp.ToolKindOther))), maxToolName)
		report(j.SessionJob, ToolCall{ID: string(id), Prompted: call.prompted, Parent: call.parent, Name: name, Started: call.started, Outcome: outcome})
	}
}

func (j *job) reportUnfinishedTools() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for id, call := range j.tools {
		j.reportTool(id, call, ToolInterrupted)
	}
}

// reportLostTools finds in the transcript the calls that a job was killed in, and so could not report.
func (j *job) reportLostTools(ctx context.Context) {
	report := j.runner.opts.ToolCalls
	if report == nil {
		return
	}
	open := map[string]time.Time{}
	err := eachChunk(ctx, j.runner.opts.Values, callRef{j.Run, j.Task, j.Key}, func(c wire.Chunk) {
		switch {
		case c.Time.Before(j.state.Since):
		case c.Kind == wire.ChunkToolCall:
			open[c.Tool] = c.Time
		case c.Kind == wire.ChunkToolResult:
			delete(open, c.Tool)
		}
	})
	if err != nil { // the job cannot start either, and the next tries again
		return
	}
	for id, started := range open {
		report(j.SessionJob, ToolCall{ID: id, Prompted: j.state.Since, Started: started, Outcome: ToolLost})
	}
}
