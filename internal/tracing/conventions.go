package tracing

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0" // the last to have the GenAI conventions

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/wire"
)

// runSpan names and describes one of the machine's spans.
func runSpan(from machine.Span, end time.Time) span {
	s := span{id: from.ID, parent: from.Parent, link: from.Link, start: from.Start, end: end, failure: from.Failure}
	s.locate(wire.TaskRef{Run: from.Run, Workflow: from.Workflow, Task: from.Task, Node: from.Node, Attempt: from.Attempt}, from.Outcome)
	switch s.name = "wait " + string(from.Kind); from.Kind {
	case machine.SpanRun:
		s.operation(semconv.GenAIOperationNameInvokeWorkflow, from.Workflow)
		s.add(semconv.GenAIAgentName(from.Workflow)) // where later conventions have a workflow's name
	case machine.SpanAttempt:
		s.name = "attempt " + from.Node
	case machine.SpanSession:
		s.operation(semconv.GenAIOperationNameInvokeAgent, from.Subject)
		s.describeSession(from.Subject, from.Session, from.Progress)
	case machine.SpanQuestion, machine.SpanPermission:
		s.add(attribute.String("trellis.request.id", from.Subject))
	case machine.SpanSignal:
		s.add(attribute.String("trellis.signal.key", from.Subject))
	case machine.SpanChild:
		s.add(attribute.String("trellis.child.id", from.Subject))
	}
	return s
}

func (s *span) describeSession(agent, key string, p wire.Progress) {
	s.add(semconv.GenAIAgentName(agent), semconv.GenAIConversationID(p.SessionID),
		attribute.String("trellis.session.key", key), attribute.String("trellis.session.profile", p.Profile), attribute.Int("trellis.session.turns", p.Turns))
	if p.CostUSD != nil {
		s.add(attribute.Float64("trellis.session.cost_usd", *p.CostUSD))
	}
	if u := p.Usage; u != nil { // the conventions count cached tokens as input too, and ACP does not
		s.add(semconv.GenAIUsageInputTokensKey.Int64(u.InputTokens+u.CacheReadTokens+u.CacheWriteTokens), semconv.GenAIUsageOutputTokensKey.Int64(u.OutputTokens),
			semconv.GenAIUsageCacheReadInputTokensKey.Int64(u.CacheReadTokens), semconv.GenAIUsageCacheCreationInputTokensKey.Int64(u.CacheWriteTokens))
	}
}

// ToolCalls returns the hook of that name in session.Options.
func (t *Tracer) ToolCalls() func(wire.SessionJob, session.ToolCall) {
	if t == nil {
		return nil
	}
	return func(job wire.SessionJob, call session.ToolCall) {
		if job.Span.Trace != "" { // or else an earlier release scheduled the job
			t.send(toolSpan(job, call, time.Now()))
		}
	}
}

func toolSpan(job wire.SessionJob, call session.ToolCall, end time.Time) span {
	ref := func(id string) wire.SpanRef {
		return job.Span.Derive(strconv.FormatInt(call.Prompted.UnixNano(), 10), id)
	}
	s := span{id: ref(call.ID), parent: job.Span, start: call.Started, end: end}
	if call.Parent != "" {
		s.parent = ref(call.Parent)
	}
	if call.Outcome == session.ToolFailed || call.Outcome == session.ToolLost {
		s.failure = string(call.Outcome)
	}
	name := cmp.Or(call.Name, "unknown")
	s.operation(semconv.GenAIOperationNameExecuteTool, name)
	s.locate(job.TaskRef, string(call.Outcome))
	s.add(semconv.GenAIToolName(name), semconv.GenAIToolCallID(call.ID), semconv.GenAIAgentName(job.Agent))
	return s
}

func (s *span) operation(operation attribute.KeyValue, subject string) {
	s.name = strings.TrimSpace(operation.Value.AsString() + " " + subject)
	s.add(operation)
}

// locate adds what every span has.
func (s *span) locate(at wire.TaskRef, outcome string) {
	s.add(attribute.String("trellis.run.id", at.Run), semconv.GenAIWorkflowName(at.Workflow), attribute.String("trellis.outcome", outcome))
	if at.Task != "" {
		s.add(attribute.String("trellis.task.id", at.Task), attribute.String("trellis.node", at.Node), attribute.Int("trellis.attempt", at.Attempt))
	}
}

// add leaves out empty strings.
func (s *span) add(attributes ...attribute.KeyValue) {
	for _, a := range attributes {
		if a.Value.Type() != attribute.STRING || a.Value.AsString() != "" {
			s.attributes = append(s.attributes, a)
		}
	}
}
