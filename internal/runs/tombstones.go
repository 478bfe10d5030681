package runs

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/trellis-flow/trellis/internal/view"
)

// Temporal takes up to minutes to delete an execution. Until then a tombstone, a line in the
// blob store, tells every host that it is gone. No run can have tombstoneDir as its id.
const (
	tombstoneDir = ".deleted"
	// tombstoneTTL is how long a host remembers a deleted execution.
	tombstoneTTL = 24 * time.Hour
)

// tombstoneStream is one for each day, so that a host which starts does not read every deletion there ever was.
func tombstoneStream(t time.Time) string { return t.UTC().Format(time.DateOnly) }

type tombstone struct {
	Run        string    `json:"run"`
	Executions []string  `json:"executions"`
	At         time.Time `json:"at"`
}

// tombstones holds those that this host has read.
type tombstones struct {
	o Options
	// since is when this host started. Earlier deletions give no event.
	since time.Time

	mu sync.Mutex
	// cursors is keyed by stream.
	cursors     map[string]string
	readAt      time.Time
	byExecution map[string]*tombstone
}

func (t *tombstones) add(ctx context.Context, deleted tombstone) error {
	line, err := json.Marshal(deleted)
	if err != nil {
		return err
	}
	if err := t.o.Values.Append(ctx, tombstoneDir, tombstoneStream(deleted.At), line); err != nil {
		return fmt.Errorf("recording the deletion of run %s: %w", deleted.Run, err)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.read(ctx)
}

// has reports whether an execution has been deleted, by this host or, half a second ago or more, by another.
func (t *tombstones) has(ctx context.Context, execution string) bool {
	t.refresh(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byExecution[execution] != nil
}

// hasNow is has with no delay.
func (t *tombstones) hasNow(ctx context.Context, execution string) bool {
	t.mu.Lock()
	t.readAt = time.Time{}
	t.mu.Unlock()
	return t.has(ctx, execution)
}

// runs returns the ids of the runs that were deleted recently, some of which may be in use again.
func (t *tombstones) runs(ctx context.Context) (ids []string) {
	t.refresh(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, deleted := range t.byExecution {
		ids = append(ids, deleted.Run)
	}
	return ids
}

func (t *tombstones) refresh(ctx context.Context) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.readAt) > 500*time.Millisecond {
		if err := t.read(ctx); err != nil && ctx.Err() == nil {
			t.o.Log.Warn().Err(err).Msg("cannot read which runs were deleted")
		}
	}
}

// read takes in the new tombstones, and publishes an event for each. The caller holds mu.
func (t *tombstones) read(ctx context.Context) error {
	defer func() { t.readAt = time.Now() }() // afterwards, or a slow store would be asked again for each row of a list
	for _, stream := range []string{tombstoneStream(time.Now().Add(-tombstoneTTL)), tombstoneStream(time.Now())} {
		for {
			lines, err := t.o.Values.Read(ctx, tombstoneDir, stream, t.cursors[stream], maxPage)
			if err != nil {
				return err
			}
			if len(lines) == 0 {
				break
			}
			maps.DeleteFunc(t.byExecution, func(_ string, deleted *tombstone) bool { return time.Since(deleted.At) > tombstoneTTL })
			for _, line := range lines {
				t.cursors[stream] = line.Cursor
				t.record(line.Data)
			}
		}
	}
	return nil
}

func (t *tombstones) record(line []byte) {
	var deleted tombstone
	if json.Unmarshal(line, &deleted) != nil || time.Since(deleted.At) > tombstoneTTL {
		return
	}
	for _, execution := range deleted.Executions {
		t.byExecution[execution] = &deleted
	}
	if deleted.At.After(t.since) {
		t.o.Events.Publish(view.Event{Type: view.EventRun, RunID: deleted.Run, Status: view.StatusDeleted})
	}
}

// removeOld removes the streams that no host reads any more.
func (t *tombstones) removeOld(ctx context.Context) error {
	streams, err := t.o.Values.List(ctx, tombstoneDir)
	for _, stream := range streams {
		if err == nil && stream.Stream && stream.Name < tombstoneStream(time.Now().Add(-2*tombstoneTTL)) {
			err = t.o.Values.Remove(ctx, tombstoneDir, stream.Name)
		}
	}
	return err
}
