package runs

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// maxMessage bounds a message, in bytes.
const maxMessage = 64 << 10

// Steer returns once a task's session has stored a message.
func (s *Service) Steer(ctx context.Context, id, task string, in view.Message) (view.Steered, error) {
	text, err := s.storeMessage(ctx, id, in.Text)
	if err != nil {
		return view.Steered{}, err
	}
	receipt, err := s.command(ctx, id, machine.Command{Verb: machine.Steer, Task: task, Session: in.Session, Text: text, Interrupt: in.Interrupt})
	if err != nil {
		return view.Steered{}, err
	}
	return view.Steered{RunID: id, TaskID: task, Session: receipt.Session}, nil
}

// Retry retries a task, from its last agent call if there is something to say.
func (s *Service) Retry(ctx context.Context, id, task string, in view.Retry) (acted view.Acted, err error) {
	c := machine.Command{Verb: machine.RetryTask, Task: task, AcceptLoss: in.AcceptLoss, Session: in.Session}
	if in.Say == nil && in.Session != "" {
		return acted, view.Errorf(view.CodeInvalid, "session picks the one that gets the words of say; give both, or neither")
	} else if in.Say == nil {
		return s.Act(ctx, id, c)
	}
	c.Verb = machine.RetrySay
	if c.Text, err = s.storeMessage(ctx, id, *in.Say); err != nil {
		return acted, err
	}
	return s.Act(ctx, id, c)
}

// storeMessage keeps a person's words out of Temporal's history, as a prompt is.
func (s *Service) storeMessage(ctx context.Context, id, text string) (wire.Value, error) {
	value := wire.Text(text)
	switch {
	case strings.TrimSpace(text) == "":
		return value, view.Errorf(view.CodeInvalid, "the message is empty")
	case len(text) > maxMessage:
		return value, view.Errorf(view.CodeInvalid, "the message has %d bytes, and the limit is %d; put it into a file, and name that", len(text), maxMessage)
	}
	if _, err := s.locate(ctx, id); err != nil {
		return value, err
	}
	err := s.o.Values.Shrink(ctx, id, 0, &value)
	return value, err
}

// sentMessages reads the messages of the first of some sessions. It leaves out one that a later session has taken over undelivered.
func (s *Service) sentMessages(ctx context.Context, id string, sessions []*machine.Session) (sent []view.SentMessage, _ error) {
	delivered := sessions[0].Progress.Delivered
	for i, m := range sessions[0].Messages {
		if i >= delivered && slices.ContainsFunc(sessions[1:], func(later *machine.Session) bool {
			return later.Attempt > sessions[0].Attempt && slices.ContainsFunc(later.Messages, func(o wire.Message) bool { return o.Created.Equal(m.Created) })
		}) {
			continue
		}
		var text string
		raw, err := s.o.Values.Load(ctx, id, m.Text)
		if err == nil {
			err = json.Unmarshal(raw, &text)
		}
		if err != nil {
			return nil, err
		}
		sent = append(sent, view.SentMessage{Text: s.o.Values.Secrets.Mask(text), Interrupt: m.Interrupt, Delivered: i < delivered, Created: m.Created, By: m.By})
	}
	return sent, nil
}
