package activities

import (
	"context"
	"time"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Permit opens a permission request, and waits until its answer is delivered.
func (l *runLink) Permit(ctx context.Context, q wire.Question) (wire.Reply, error) {
	if err := l.host.Values.Shrink(ctx, l.run, wire.InlineLimit, &q.Prompt, &q.Detail); err != nil {
		return wire.Reply{}, err
	}
	id, delivered := nonce(), make(chan wire.Reply, 1)
	l.host.permissions.Store(id, delivered)
	defer l.host.permissions.Delete(id)

	err := l.signal(ctx, protocol.SessionSignal{Key: l.key, Nonce: id, Permit: &q, Host: l.host.ID})
	var reply *wire.Reply
	for err == nil && reply == nil {
		select {
		case r := <-delivered:
			reply = &r
		case <-time.After(l.recheck()):
			err = retry(ctx, func() error { return l.query(ctx, &reply, protocol.QueryPermit, id) })
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		// If this is lost too, the request closes when the job ends.
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = l.signal(brief, protocol.SessionSignal{Key: l.key, Nonce: id, Host: l.host.ID})
		return wire.Reply{}, err
	}
	err = l.host.Values.Expand(ctx, l.run, &reply.Value)
	return *reply, err
}

// recheck is how long a job waits before it asks for an answer whose delivery may have failed. Format 1 delivers none.
func (l *runLink) recheck() time.Duration {
	if l.format < 2 {
		return time.Second
	}
	return protocol.PermissionRecheck
}

func (h *Host) deliverPermission(_ context.Context, p machine.Permission) error {
	if waiting, ok := h.permissions.LoadAndDelete(p.Nonce); ok {
		waiting.(chan wire.Reply) <- p.Reply
	}
	return nil
}
