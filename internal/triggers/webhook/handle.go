package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// maxError bounds the error that a delivery keeps, in bytes. The host's log has the whole.
const maxError = 1000

// Handle implements triggers.Webhooks.
func (s *Service) Handle(ctx context.Context, d protocol.Delivery) (handled protocol.Handled, _ error) {
	for !s.Acts() { // any host that serves the workflow may be handed this
		if err := clock.Sleep(ctx, time.Second); err != nil {
			return handled, err
		}
	}
	select {
	case s.handlers <- struct{}{}:
		defer func() { <-s.handlers }()
	case <-ctx.Done():
		return handled, ctx.Err()
	}
	var request wire.WebhookRequest
	raw, err := s.Values.Load(ctx, protocol.DeliveryPrefix+d.Key, d.Request)
	if err == nil {
		err = json.Unmarshal(raw, &request)
	}
	if err != nil {
		return handled, err
	}
	reply, err := s.plugins().Deliver(ctx, d.Workflow, d.Webhook, request, s.guard(d.Key))
	if handled.Runs = reply.Runs; err == nil || ctx.Err() != nil {
		return handled, err
	}
	handled.Error = strings.ToValidUTF8(clip.Head(strings.TrimPrefix(err.Error(), "workflow "+d.Workflow+": "), maxError), "\uFFFD")
	if reply.Final {
		return handled, nil
	}
	return handled, errors.New(handled.Error)
}

// submittedStream has the ids of the runs that a delivery has submitted, in any try.
const submittedStream = "submitted"

func (s *Service) submitted(ctx context.Context, key string) ([]string, error) {
	return blob.ReadJSON[string](ctx, s.Values, protocol.DeliveryPrefix+key, submittedStream)
}

// guard refuses for good a submission that is not valid, and one whose run has been deleted since an earlier try, which would be paid for again.
func (s *Service) guard(key string) func(wire.PluginHost) wire.PluginHost {
	return func(host wire.PluginHost) wire.PluginHost {
		return func(ctx context.Context, q wire.PluginQuery) (answer wire.PluginAnswer, _ error) {
			if q.Kind != wire.QuerySubmitWith {
				return host(ctx, q)
			}
			before, err := s.submitted(ctx, key)
			if err != nil {
				return answer, err
			}
			if slices.Contains(before, q.Run) { // it is only read, since a submission could meet its deletion and start it anew
				if answer, err = host(ctx, wire.PluginQuery{Kind: wire.QueryRun, Run: q.Run}); answer.Missing {
					answer = wire.PluginAnswer{Refused: "run " + q.Run + " was started by an earlier try and has been deleted, so it is not started again"}
				}
				return answer, err
			}
			answer, err = host(ctx, q)
			if code := view.CodeOf(err); code == view.CodeInvalid || code == view.CodeInvalidInput {
				return wire.PluginAnswer{Refused: err.Error()}, nil
			} else if err != nil {
				return answer, err
			}
			return answer, blob.AppendJSON(ctx, s.Values, protocol.DeliveryPrefix+key, submittedStream, q.Run)
		}
	}
}

// Forget implements triggers.Webhooks.
func (s *Service) Forget(ctx context.Context, key string) error {
	return s.Values.Delete(ctx, protocol.DeliveryPrefix+key)
}
