package triggers

import (
	"context"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

// Schedules decides when schedules start runs. An error is the host's, and the call is repeated.
type Schedules interface {
	Wake(ctx context.Context, w protocol.Wake) error
	Plan(ctx context.Context, call protocol.PlanCall) (protocol.Plan, error)
	Start(ctx context.Context, call protocol.TickCall) (protocol.Tick, error)
	AwaitRun(ctx context.Context, id string) error
}

// Webhooks hands deliveries to their handlers.
type Webhooks interface {
	// Handle fails if the delivery is to be tried again.
	Handle(ctx context.Context, d protocol.Delivery) (protocol.Handled, error)
	Forget(ctx context.Context, key string) error
}

// Notifier tells people of events.
type Notifier interface {
	Announce(ctx context.Context, notices []machine.Notice) error
	// Wanted reports whether some channel wants one of the notices.
	Wanted(ctx context.Context, notices []machine.Notice) (bool, error)
	// Send fails with the time for which the channel has asked to be left alone, if it has.
	Send(ctx context.Context, n protocol.Notification) (retryAfter time.Duration, _ error)
}

// Services is what the activities of schedules, deliveries and notifications work with.
type Services struct {
	Schedules Schedules
	Webhooks  Webhooks
	// Notifier may be nil.
	Notifier Notifier
}
