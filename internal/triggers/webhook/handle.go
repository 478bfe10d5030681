package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// maxError bounds the error that a delivery keeps, in bytes. The host's log has the whole.
const maxError = 1000

// Handle implements activities.Webhooks.
func (s *Service) Handle(ctx context.Context, d protocol.Delivery) (handled protocol.Handled, _ error) {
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
	reply, err := s.plugins().Deliver(ctx, d.Workflow, d.Webhook, request)
	if handled.Runs = reply.Runs; err == nil || ctx.Err() != nil {
		return handled, err
	}
	handled.Error = strings.ToValidUTF8(clip.Head(strings.TrimPrefix(err.Error(), "workflow "+d.Workflow+": "), maxError), "\uFFFD")
	if reply.Final {
		return handled, nil
	}
	return handled, errors.New(handled.Error)
}

// Forget implements activities.Webhooks.
func (s *Service) Forget(ctx context.Context, key string) error {
	return s.Values.Delete(ctx, protocol.DeliveryPrefix+key)
}
