package follow

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/view"
)

// Item is a line of the work log or a chunk of a transcript.
type Item struct {
	Time   time.Time      `json:"time"`
	TaskID string         `json:"task_id,omitempty"`
	Node   string         `json:"node,omitempty"`
	Log    *view.LogEntry `json:"log,omitempty"`
	Chunk  *view.Chunk    `json:"chunk,omitempty"`
}

// feed reads a run's work log and transcripts, each item once, whatever happens to the connection.
type feed struct {
	run, task   string
	transcripts bool
	logCursor   string
	tasks       map[string]*transcript
	// stale says that the run has changed since its sessions were last looked for.
	stale bool
}

type transcript struct {
	node, cursor string
	// ended counts the task's sessions that were over when it was last read; open says that more may come.
	ended int
	open  bool
}

// discover learns which tasks have something to read.
func (f *feed) discover(ctx context.Context, c *apiclient.Client) error {
	manifest, err := c.Manifest(ctx, f.run)
	if err != nil {
		return err
	}
	f.stale = false
	ended, live := map[string]int{}, map[string]bool{}
	for _, s := range manifest.Sessions {
		if f.task != "" && s.TaskID != f.task {
			continue
		}
		if f.tasks[s.TaskID] == nil {
			f.tasks[s.TaskID] = &transcript{node: s.Node}
		}
		if !s.Outcome.Open() {
			ended[s.TaskID]++
		} else if s.SessionID != "" {
			live[s.TaskID] = true
		}
	}
	for id, t := range f.tasks {
		t.open, t.ended = live[id] || ended[id] != t.ended, ended[id]
	}
	return nil
}

// maxRounds ends a read of a run whose log never rests.
const maxRounds = 3

// read returns what is new, in order of time. What it returns with an error will not come again.
// A line of the log may follow from a session, or lead to one. So the sessions are looked for after the log
// has been read, and the log is read again after their transcripts.
func (f *feed) read(ctx context.Context, c *apiclient.Client) (items []Item, err error) {
	defer func() { slices.SortStableFunc(items, func(a, b Item) int { return a.Time.Compare(b.Time) }) }()
	for round := range maxRounds {
		entries, err := f.readLog(ctx, c)
		if items = append(items, entries...); err != nil || !f.transcripts || round > 0 && len(entries) == 0 {
			return items, err
		}
		if f.stale || len(entries) > 0 {
			if err := f.discover(ctx, c); err != nil {
				return items, err
			}
		}
		chunks, err := f.readTranscripts(ctx, c)
		if items = append(items, chunks...); err != nil || len(chunks) == 0 {
			return items, err
		}
	}
	return items, nil
}

func (f *feed) readLog(ctx context.Context, c *apiclient.Client) (items []Item, _ error) {
	for more := true; more; {
		page, err := c.Log(ctx, f.run, view.Page{Token: f.logCursor})
		if err != nil {
			return items, err
		}
		for _, e := range page.Entries {
			if f.task == "" || e.Task == f.task {
				items = append(items, Item{Time: e.Time, TaskID: e.Task, Node: e.Node, Log: &e})
			}
		}
		f.logCursor, more = page.Cursor, page.NextPageToken != ""
	}
	return items, nil
}

func (f *feed) readTranscripts(ctx context.Context, c *apiclient.Client) (items []Item, _ error) {
	for id, t := range f.tasks {
		if !t.open {
			continue
		}
		stream, err := c.Transcript(ctx, f.run, id, t.cursor, false)
		for err == nil {
			var chunk view.Chunk
			if chunk, err = stream.Next(); err == nil {
				items = append(items, Item{Time: chunk.Time, TaskID: id, Node: t.node, Chunk: &chunk})
				t.cursor = stream.LastID
			} else {
				_ = stream.Close()
			}
		}
		// A reset run no longer has the tasks that came after its point.
		if !errors.Is(err, io.EOF) && view.CodeOf(err) != view.CodeNotFound {
			f.reopen()
			return items, err
		}
	}
	return items, nil
}

// reopen makes the next discover look at every transcript again.
func (f *feed) reopen() {
	for _, t := range f.tasks {
		t.ended = 0
	}
}
