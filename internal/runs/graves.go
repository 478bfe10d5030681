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

// Temporal takes up to minutes to delete an execution. Until then a line in the
// blob store tells every host that it is gone. No run can have graveyard as its id.
const (
	graveyard = ".deleted"
	// graveLife is how long a host remembers a deleted execution.
	graveLife = 24 * time.Hour
)

// graveStream is one for each day, so that a host which starts does not read every deletion there ever was.
func graveStream(t time.Time) string { return t.UTC().Format(time.DateOnly) }

type grave struct {
	Run        string    `json:"run"`
	Executions []string  `json:"executions"`
	At         time.Time `json:"at"`
}

// graves is what this host has read of the graveyard.
type graves struct {
	mu sync.Mutex
	// cursors is keyed by stream.
	cursors    map[string]string
	read       time.Time
	executions map[string]*grave
	// since is when this host started. Earlier deletions are no news.
	since time.Time
}

func (s *Service) bury(ctx context.Context, g grave) error {
	line, err := json.Marshal(g)
	if err != nil {
		return err
	}
	if err := s.o.Values.Append(ctx, graveyard, graveStream(g.At), line); err != nil {
		return fmt.Errorf("recording the deletion of run %s: %w", g.Run, err)
	}
	s.graves.mu.Lock()
	defer s.graves.mu.Unlock()
	return s.readGraves(ctx)
}

// buried reports whether an execution has been deleted, by this host or, half a second ago or more, by another.
func (s *Service) buried(ctx context.Context, execution string) bool {
	s.graves.mu.Lock()
	defer s.graves.mu.Unlock()
	s.refreshGraves(ctx)
	return s.graves.executions[execution] != nil
}

// deletedRuns returns the ids of the runs that were deleted of late, some of which may be in use again.
func (s *Service) deletedRuns(ctx context.Context) (ids []string) {
	s.graves.mu.Lock()
	defer s.graves.mu.Unlock()
	s.refreshGraves(ctx)
	for _, g := range s.graves.executions {
		ids = append(ids, g.Run)
	}
	return ids
}

func (s *Service) refreshGraves(ctx context.Context) {
	if time.Since(s.graves.read) > 500*time.Millisecond {
		if err := s.readGraves(ctx); err != nil && ctx.Err() == nil {
			s.o.Log.Warn().Err(err).Msg("cannot read which runs were deleted")
		}
	}
}

func (s *Service) readGraves(ctx context.Context) error {
	g := &s.graves
	defer func() { g.read = time.Now() }() // afterwards, or a slow store would be asked again for each row of a list
	for _, stream := range []string{graveStream(time.Now().Add(-graveLife)), graveStream(time.Now())} {
		for {
			lines, err := s.o.Values.Read(ctx, graveyard, stream, g.cursors[stream], maxPage)
			if err != nil {
				return err
			}
			if len(lines) == 0 {
				break
			}
			maps.DeleteFunc(g.executions, func(_ string, dead *grave) bool { return time.Since(dead.At) > graveLife })
			for _, line := range lines {
				g.cursors[stream] = line.Cursor
				s.noteGrave(line.Data)
			}
		}
	}
	return nil
}

func (s *Service) noteGrave(line []byte) {
	var dead grave
	if json.Unmarshal(line, &dead) != nil || time.Since(dead.At) > graveLife {
		return
	}
	for _, execution := range dead.Executions {
		s.graves.executions[execution] = &dead
	}
	if dead.At.After(s.graves.since) {
		s.o.Events.Publish(view.Event{Type: view.EventRun, RunID: dead.Run, Status: view.StatusDeleted})
	}
}
