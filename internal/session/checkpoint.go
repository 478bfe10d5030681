package session

import (
	"context"
	"fmt"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/wire"
)

// put makes one try at writing the state, and returns progress that refers to the last one written.
func (j *job) put(ctx context.Context) (wire.Progress, error) {
	j.storing.Lock()
	defer j.storing.Unlock()
	j.mu.Lock()
	raw := encode(j.state)
	j.mu.Unlock()
	hash, err := j.runner.opts.Values.Put(context.WithoutCancel(ctx), j.Run, raw)
	j.mu.Lock()
	defer j.mu.Unlock()
	if err == nil {
		j.saved.State = wire.Value{Blob: hash, Size: int64(len(raw))}
	}
	return j.snapshot(), err
}

// store is put, which waits for the store until ctx ends.
func (j *job) store(ctx context.Context) (p wire.Progress, err error) {
	err = blob.Wait(ctx, func() error {
		p, err = j.put(ctx)
		return err
	})
	return p, err
}

// storeLast is store for the job's outcome. If the job can wait no longer, a small state goes inline.
func (j *job) storeLast(ctx context.Context) (wire.Progress, error) {
	p, err := j.store(ctx)
	if err == nil {
		return p, nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if raw := encode(j.state); len(raw) <= wire.InlineLimit {
		j.saved.State = wire.Inline(raw)
		return j.snapshot(), nil
	}
	return p, err
}

// save makes the state and the progress durable, by way of store or put. The session's clock is paused meanwhile.
func (j *job) save(ctx context.Context, write func(context.Context) (wire.Progress, error)) error {
	j.pause(+1)
	p, err := write(ctx)
	j.pause(-1)
	if err == nil {
		err = j.host.Save(ctx, p)
	}
	if err != nil {
		return fmt.Errorf("saving the session's progress: %w", err)
	}
	return nil
}

func (j *job) pause(change int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	now := time.Now()
	j.clock.advance(now, &j.progress)
	if j.clock.paused += change; j.clock.prompted() {
		j.clock.lastActive = now
	}
}

// trySave is save where a failure need not stop the session: a later save or the outcome covers it.
func (j *job) trySave(ctx context.Context, write func(context.Context) (wire.Progress, error)) {
	j.warn(ctx, j.save(ctx, write))
}

func (j *job) warn(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		j.log.Warn().Err(err).Send()
	}
}

// saveInTurn is trySave for an agent that is at work, and would time out if it were kept waiting. It leaves the wait to saveLate.
func (j *job) saveInTurn(ctx context.Context) {
	err := j.save(ctx, j.put)
	if j.warn(ctx, err); blob.Unavailable(err) {
		wake(j.unsaved)
	}
}

// saveLate saves what saveInTurn could not, until ctx ends.
func (j *job) saveLate(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-j.unsaved:
			p, err := j.store(ctx)
			if err == nil {
				err = j.host.Save(ctx, p)
			}
			j.warn(ctx, err)
		}
	}
}
