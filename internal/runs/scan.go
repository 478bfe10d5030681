package runs

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
)

const (
	// maxConcurrent bounds the calls to Temporal that one request makes at once.
	maxConcurrent = 8
	// maxScan bounds the rows that one request reads. Past it, a page comes back short.
	maxScan = 20_000

	isRun  = "WorkflowType = '" + protocol.RunWorkflow + "'"
	isPool = "WorkflowType = '" + protocol.PoolWorkflow + "'"
)

// cursor is a position in the order in which visibility lists executions: open
// ones by start, then closed ones by close, each latest first. The zero cursor is before all.
type cursor struct {
	Closed bool `json:"c,omitempty"`
	// At is in milliseconds, a precision that every visibility store keeps.
	At  int64  `json:"t"`
	Run string `json:"r,omitempty"`
}

func (e *execution) cursor() cursor {
	if e.open() {
		return cursor{At: e.started.UnixMilli(), Run: e.run}
	}
	return cursor{Closed: true, At: e.closed.UnixMilli(), Run: e.run}
}

func (p cursor) compare(o cursor) int {
	switch {
	case p.Closed == o.Closed:
		return cmp.Or(cmp.Compare(o.At, p.At), strings.Compare(p.Run, o.Run))
	case p.Closed:
		return 1
	}
	return -1
}

func (p cursor) precedes(o cursor) bool { return p == cursor{} || p.compare(o) < 0 }

// term selects at least the executions that p precedes.
func (p cursor) term() string {
	bound := timeLiteral(time.UnixMilli(p.At + 1))
	if p.Closed {
		return "CloseTime < " + bound
	}
	return "(ExecutionStatus != 'Running' OR StartTime < " + bound + ")"
}

func timeLiteral(t time.Time) string { return "'" + t.UTC().Format(time.RFC3339Nano) + "'" }

// filter selects runs: terms narrow what visibility returns, and prefix and match decide.
type filter struct {
	terms  []string
	prefix string
	match  func(machine.Summary) bool
	// sparse says that match may refuse most of what terms select.
	sparse bool
	// also is a run that is a candidate, whatever visibility has.
	also string
}

// scan returns up to want runs after a cursor, and the cursor to go on from, which is zero at the end.
//
// Visibility lags, and lists every execution of a run, so it only gives candidate ids.
// So do the runs that are known to have changed recently. Each id is then located, and
// counts at the cursor of its current execution, so that it is on one page only.
func (s *Service) scan(ctx context.Context, f filter, after cursor, want int) ([]*execution, cursor, error) {
	terms := append([]string{isRun, "ExecutionStatus != 'ContinuedAsNew'"}, f.terms...)
	if after != (cursor{}) {
		terms = append(terms, after.term())
	}
	size := min(want+2, maxPage)
	if f.sparse {
		size = maxPage
	}
	c := candidates{service: s, filter: f, after: after, seen: map[string]bool{}}
	for _, id := range s.changes.recent() {
		c.add(id)
	}
	if f.also != "" {
		c.add(f.also)
	}
	scanned, wanted := 0, want+2
	for row, err := range s.rows(ctx, strings.Join(terms, " AND "), size) {
		if err != nil {
			return nil, cursor{}, err
		}
		if f.match(row.summary) && !s.tombstones.has(ctx, row.id) {
			c.add(row.run)
			wanted--
		}
		if scanned++; wanted > 0 && scanned < maxScan {
			continue
		}
		if err := c.locate(ctx); err != nil {
			return nil, cursor{}, err
		}
		// Rows that are still unread may share this one's millisecond, but none is ahead of it.
		boundary := row.cursor()
		boundary.Run = ""
		sure, _ := slices.BinarySearchFunc(c.found, boundary, func(e *execution, p cursor) int { return e.cursor().compare(p) })
		switch {
		case sure > want:
			return c.found[:want], c.found[want-1].cursor(), nil
		case scanned >= maxScan:
			return c.found[:sure], boundary, nil
		}
		wanted = want + 1 - sure
	}
	if err := c.locate(ctx); err != nil {
		return nil, cursor{}, err
	}
	if len(c.found) > want {
		return c.found[:want], c.found[want-1].cursor(), nil
	}
	return c.found, cursor{}, nil
}

// candidates gathers the runs of one scan.
type candidates struct {
	service *Service
	filter  filter
	after   cursor
	seen    map[string]bool
	queue   []string
	found   []*execution // in order of cursor
}

func (c *candidates) add(id string) {
	if !c.seen[id] && strings.HasPrefix(id, c.filter.prefix) {
		c.seen[id] = true
		c.queue = append(c.queue, id)
	}
}

func (c *candidates) locate(ctx context.Context) error {
	located, err := each(ctx, c.queue, func(ctx context.Context, id string) (*execution, error) {
		e, err := c.service.locate(ctx, id)
		if missing(err) {
			err = nil
		}
		return e, err
	})
	c.queue = nil
	for _, e := range located {
		if e != nil && c.filter.match(e.summary) && c.after.precedes(e.cursor()) {
			c.found = append(c.found, e)
		}
	}
	slices.SortFunc(c.found, func(a, b *execution) int { return a.cursor().compare(b.cursor()) })
	return err
}

// each maps items through f, maxConcurrent at a time.
func each[T, R any](ctx context.Context, items []T, f func(context.Context, T) (R, error)) ([]R, error) {
	results := make([]R, len(items))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(maxConcurrent)
	for i, item := range items {
		g.Go(func() (err error) {
			results[i], err = f(ctx, item)
			return err
		})
	}
	return results, g.Wait()
}

// rows yields what visibility has for a query, fetching size rows at a time.
func (b *backend) rows(ctx context.Context, query string, size int) iter.Seq2[*execution, error] {
	return func(yield func(*execution, error) bool) {
		var token []byte
		for {
			page, err := b.o.Client.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{
				Query: query, PageSize: int32(size), NextPageToken: token,
			})
			if err != nil {
				yield(nil, fmt.Errorf("listing runs: %w", err))
				return
			}
			for _, info := range page.GetExecutions() {
				if !yield(b.newExecution(ctx, info), nil) {
					return
				}
			}
			if token = page.GetNextPageToken(); len(token) == 0 {
				return
			}
			size = min(2*size, maxPage) // visibility limits calls, not rows
		}
	}
}
