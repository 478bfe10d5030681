package runs

import (
	"context"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// gauges returns the progress of an execution's running sessions, by key, as their last heartbeats had it.
func (s *Service) gauges(ctx context.Context, e *execution) map[string]wire.Progress {
	all := map[string]wire.Progress{}
	for _, a := range e.pending {
		var beat protocol.JobBeat
		// That of a body does not decode.
		if details := a.GetHeartbeatDetails().GetPayloads(); len(details) > 0 && s.decode(ctx, details[0], &beat) == nil && beat.Key != "" {
			all[beat.Key] = beat.Progress
		}
	}
	return all
}

// updateSessions brings the running sessions of tasks up to date. Only an open execution has any, and its tasks are copies.
func (s *Service) updateSessions(ctx context.Context, e *execution, tasks []*machine.Task) {
	gauges := s.gauges(ctx, e)
	for _, t := range tasks {
		for _, session := range t.Sessions {
			if p, ok := gauges[session.Key]; ok && p.Seq > session.Progress.Seq && session.Status.Open() {
				session.Progress = p
			}
		}
	}
}
