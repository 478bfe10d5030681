package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

func describeSubmission(m machine.Summary) string {
	switch t := m.Trigger; {
	case m.Origin != nil:
		return fmt.Sprintf("forked this run from task %s of run %s", m.Origin.Task, m.Origin.Run)
	case t.Schedule != "":
		return "started the run from schedule " + t.Schedule
	case t.Delivery != "":
		return "started the run for delivery " + t.Delivery
	}
	return "started the run"
}

// describe returns an entry's line in the work log, or "" for a request that nobody answered.
func (s *Service) describe(ctx context.Context, id string, e *machine.Entry) string {
	switch {
	case e.Command != nil:
		text := s.describeCommand(ctx, id, e.Command, e.Receipt)
		if e.Command.AcceptLoss {
			text += ", accepting the loss of fields"
		}
		if e.Receipt.Message != "" {
			text += "\n" + e.Receipt.Message
		}
		return s.o.Values.Secrets.Mask(text)
	case e.Signal != nil:
		text := fmt.Sprintf("sent the signal %q", s.o.Values.Secrets.Mask(e.Signal.Key))
		if !e.Signal.Value.IsZero() {
			text += " with " + s.quote(ctx, id, e.Signal.Value, 1000)
		}
		return text
	case e.Closure != wire.Answered:
		return ""
	case e.Request.Mode == wire.ModePermission:
		verdict, call := "denied", s.text(ctx, id, e.Request.Prompt, 1000)
		if s.text(ctx, id, e.Value, 10) == "allow" {
			verdict = "allowed"
		}
		if _, title, ok := strings.Cut(call, " asks for permission: "); ok {
			call = title
		}
		return fmt.Sprintf("permission %s: %s", verdict, call)
	}
	return fmt.Sprintf("answered %q with %s", s.text(ctx, id, e.Request.Prompt, 200), s.quote(ctx, id, e.Value, 1000))
}

func (s *Service) describeCommand(ctx context.Context, id string, c *machine.Command, r machine.Receipt) string {
	switch c.Verb {
	case machine.Pause:
		return "paused the run"
	case machine.Resume:
		return "resumed the run"
	case machine.Cancel:
		return "cancelled the run" + onlyIf(c.Force, " by force")
	case machine.Edit:
		var changes []string
		if c.Title != nil {
			changes = append(changes, fmt.Sprintf("the title to %q", s.o.Values.Secrets.Mask(*c.Title)))
		}
		if c.BudgetUSD != nil {
			changes = append(changes, fmt.Sprintf("the budget to $%g", *c.BudgetUSD))
		}
		return "set " + strings.Join(changes, " and ")
	case machine.Reposition:
		if c.Index == nil {
			return "moved the run in its pool's queue"
		}
		return fmt.Sprintf("moved the run to index %d of its pool's queue", *c.Index)
	case machine.Rerun:
		return fmt.Sprintf("reran node %s, as task %s", c.Node, r.Task)
	case machine.RetryTask:
		return "retried the task"
	case machine.RetrySay:
		return "retried the task, and sent the agent a message: " + s.text(ctx, id, c.Text, maxMessage)
	case machine.Steer:
		return onlyIf(c.Interrupt, "interrupted, and ") + "sent the agent a message: " + s.text(ctx, id, c.Text, maxMessage)
	case machine.MoveTask:
		return fmt.Sprintf("moved the task to node %s, as task %s", c.Node, r.Task)
	case machine.CancelTask:
		return "cancelled the task"
	case machine.RetryRun:
		return "retried the run" + onlyIf(c.Tolerated, ", with its tolerated tasks")
	default: // a newer host's
		return "gave the command " + string(c.Verb)
	}
}

func onlyIf(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

// maxQuoted bounds a value that is fetched only to show its beginning, in bytes.
const maxQuoted = 1 << 20

// peek returns a value's JSON, or else words that stand for it.
func (s *Service) peek(ctx context.Context, id string, v wire.Value) string {
	if v.Size > maxQuoted {
		return fmt.Sprintf("(a value of %d bytes)", v.Size)
	}
	raw, err := s.o.Values.Load(ctx, id, v)
	if err != nil {
		return "(a value that cannot be read just now)"
	}
	return string(raw)
}

// quote returns the beginning of a value's JSON, masked.
func (s *Service) quote(ctx context.Context, id string, v wire.Value, limit int) string {
	return clip.Head(s.o.Values.Secrets.Mask(s.peek(ctx, id, v)), limit)
}

// text is quote for the text in a JSON string.
func (s *Service) text(ctx context.Context, id string, v wire.Value, limit int) string {
	text := s.peek(ctx, id, v)
	_ = json.Unmarshal([]byte(text), &text) // words that stand for it stay as they are
	return clip.Head(s.o.Values.Secrets.Mask(text), limit)
}
