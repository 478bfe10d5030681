package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// fallbackAfter is how long an outage lasts before another agent takes over.
const fallbackAfter = 5 * time.Minute

// outageError is a provider's failure that is likely to pass.
type outageError struct{ text string }

func (e outageError) Error() string { return "the provider is unavailable: " + e.text }

// usageLimit is an outage whose end is known, and is waited for.
type usageLimit struct {
	until time.Time
	text  string
}

func (l usageLimit) Error() string {
	return fmt.Sprintf("a usage limit lasts until %s: %s", l.until.UTC().Format("2006-01-02 15:04:05 MST"), l.text)
}

func (r *Runner) outageLimit() time.Duration { return cmp.Or(r.opts.OutageLimit, time.Hour) }

// outlast decides what becomes of a job that an outage has ended: another agent takes over, the session
// waits for a usageLimit or fails at one, or else it is interrupted. Any other error is returned as it is.
func (j *job) outlast(ctx context.Context, err error) error {
	outage, ok := errors.AsType[outageError](err)
	if !ok {
		return err
	}
	now := time.Now()
	limit := usageLimit{j.reset, outage.text}
	if !limit.until.After(now) {
		limit.until = resetIn(outage.text, now)
	}
	limited := limit.until.After(now) && limit.until.Sub(now) < maxLimit
	if limited {
		err = limit
	}
	lasting := j.progress.Work == j.Progress.Work && j.Outage >= min(fallbackAfter, j.runner.outageLimit())
	if next := j.nextFallback(); next != "" && (limited || lasting) {
		j.state.Failed, j.state.Profile = append(j.state.Failed, j.progress.Profile), next
		j.retire("")
		j.report(ctx, "%s takes over from %s: %v", next, j.progress.Profile, err)
		return errRestart
	}
	if !limited {
		return err
	}
	if why := j.cannotWait(limit.until.Sub(now)); why != "" {
		return &stopError{Reason: wire.StopUnavailable, Message: limit.Error() + "; " + why, Limited: true}
	}
	j.report(ctx, "Waiting, as %v", limit)
	return limit
}

func (j *job) nextFallback() string {
	for _, name := range j.req.Fallback {
		if name != j.progress.Profile && !slices.Contains(j.state.Failed, name) {
			return name
		}
	}
	return ""
}

// cannotWait says why the session may not wait that long, if it may not.
func (j *job) cannotWait(wait time.Duration) string {
	switch limit := j.runner.opts.OutageLimit; {
	case j.attended:
		return "resume the session then"
	case j.TimeLeft != nil && wait >= *j.TimeLeft-j.worked():
		return "that is past the node's Timeout, or the deadline of the call's context"
	case limit > 0 && wait > limit:
		return fmt.Sprintf("that is longer than the %s of the setting agent_outage", limit)
	}
	return ""
}
