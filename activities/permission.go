package activities

import (
	"context"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Permit opens a permission request, and waits until its answer is delivered.
func (l *jobLink) Permit(ctx context.Context, q wire.Question) (wire.Reply, error) {
	if err := l.host.shrink(ctx, l.job.Run, wire.InlineLimit, &q.Prompt, &q.Detail); err != nil {
		return wire.Reply{}, err
	}
	id, delivered := nonce(), make(chan wire.Reply, 1)
	l.host.permissions.Store(id, delivered)
	defer l.host.permissions.Delete(id)

	_, moved := l.current()
	err := blob.Wait(ctx, func() error {
		return l.signal(ctx, protocol.SignalSession, protocol.SessionSignal{Key: l.job.Key, Nonce: id, Permit: &q, Host: l.host.ID})
	})
	var reply *wire.Reply
	for err == nil && reply == nil {
		select {
		case r := <-delivered:
			reply = &r
			continue
		case <-moved: // which drops a delivery that was on its way
			_, moved = l.current()
		case <-time.After(l.recheck()):
		case <-ctx.Done():
		}
		err = l.query(ctx, &reply, protocol.QueryPermit, id)
	}
	if err != nil {
		// If this is lost too, the request closes when the job ends.
		brief, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = l.signal(brief, protocol.SignalSession, protocol.SessionSignal{Key: l.job.Key, Nonce: id, Host: l.host.ID})
		return wire.Reply{}, err
	}
	err = blob.Wait(ctx, func() error { return l.host.Values.Expand(ctx, l.job.Run, &reply.Value) })
	return *reply, err
}

// recheck is how long a job waits before it asks for an answer whose delivery may have failed. Format 1 delivers none.
func (l *jobLink) recheck() time.Duration {
	if l.job.Format < 2 {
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
