package session

import (
	"context"
	"encoding/json"
	"time"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Attend runs a session's jobs one after another, for a caller that has no
// interpreter to do so. The agent's questions go to host.Permit too. If ctx
// ends first, the result has only the session's id and its figures.
func (r *Runner) Attend(ctx context.Context, job wire.SessionJob, host Host) (result wire.AgentResult, err error) {
	var stalled time.Time
	for pause := time.Second; ctx.Err() == nil && err == nil; {
		o := r.Run(ctx, job, host)
		if stalled.IsZero() || o.Progress.Work > job.Progress.Work {
			stalled, pause = time.Now(), time.Second
		}
		job.Progress = o.Progress
		switch o.Kind {
		case wire.SessionEnded:
			err = json.Unmarshal(o.Result.JSON, &result)
			return result, err
		case wire.SessionAsked:
			var reply wire.Reply
			reply, err = host.Permit(ctx, *o.Question)
			job.Reply, job.Outage, stalled = &reply, 0, time.Time{}
		case wire.SessionInterrupted, wire.SessionHeld:
			_ = clock.Sleep(ctx, pause)
			job.Interruptions++
			job.Outage, pause = time.Since(stalled), min(2*pause, 2*time.Minute)
		}
	}
	if err == nil {
		err = ctx.Err()
	}
	p := job.Progress
	return wire.AgentResult{SessionID: p.SessionID, Turns: p.Turns, Usage: p.Usage, CostUSD: p.CostUSD, Duration: p.Duration}, err
}
