package activities

import (
	"context"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Messages waits until the session has more than it had, and returns those.
func (l *jobLink) Messages(ctx context.Context, had int) ([]wire.Message, error) {
	var recheck <-chan time.Time
	if l.job.Format > 2 { // an older interpreter has no such query
		recheck = time.Tick(protocol.PermissionRecheck)
	}
	for {
		select {
		case <-l.nudged:
		case <-l.asked: // which drops a nudge that was on its way
		case <-recheck:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		_, l.asked = l.current()
		var all []wire.Message
		if err := l.query(ctx, &all, protocol.QueryMessages, l.job.Key); err != nil {
			return nil, err
		}
		if len(all) <= had {
			continue
		}
		fresh := all[had:]
		for i := range fresh {
			if err := blob.Wait(ctx, func() error { return l.host.Values.Expand(ctx, l.job.Run, &fresh[i].Text) }); err != nil {
				return nil, err
			}
		}
		return fresh, nil
	}
}

func (h *Host) nudge(_ context.Context, n machine.Nudge) error {
	if listener, ok := h.listeners.Load(n.Key); ok {
		select {
		case listener.(chan struct{}) <- struct{}{}:
		default:
		}
	}
	return nil
}
