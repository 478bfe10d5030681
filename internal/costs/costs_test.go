package costs

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func call(key, at string) Call {
	created, err := time.Parse(time.RFC3339, at)
	if err != nil {
		panic(err)
	}
	return Call{Key: key, Created: created.UnixMilli(), Run: "r", RunCreated: 1, Workflow: "w", Agent: "a"}
}

const noon = "2026-03-04T12:00:00Z"

func spent(nonce, model string, usd float64) wire.Progress {
	return wire.Progress{SessionID: "s", Nonce: nonce, Model: model, CostUSD: &usd}
}

// report flushes, and spells each row as its names, its cost, its sessions and those unreported.
func report(t *testing.T, r *Records, asked view.CostQuery) (rows []string) {
	t.Helper()
	require.NoError(t, r.Flush(t.Context()))
	q, err := Parse(asked)
	require.NoError(t, err)
	costs, err := r.Report(t.Context(), q)
	require.NoError(t, err)
	for _, row := range costs.Rows {
		text := ""
		for _, name := range asked.By {
			text += row.Value(name) + " "
		}
		rows = append(rows, fmt.Sprintf("%s$%v %d %d", text, row.CostUSD, row.Sessions, row.Unreported))
	}
	return rows
}

func by(names string) view.CostQuery { return view.CostQuery{By: strings.Fields(names)} }

func TestReadingsMayRepeatAndComeLate(t *testing.T) {
	store := blob.Dir(t.TempDir())
	east, west := New(Options{Store: store}), New(Options{Store: store})
	c := call("k", noon)
	east.Add(c, spent("x", "m", 0.1))
	west.Add(c, spent("x", "m", 0.3))
	west.Add(c, spent("x", "m", 0.3))
	require.Equal(t, []string{"$0.3 1 0"}, report(t, west, by("")))
	require.Equal(t, []string{"$0.3 1 0"}, report(t, east, by("")))
	lines, err := store.Read(t.Context(), dir, c.day(), "", 100)
	require.NoError(t, err)
	require.Len(t, lines, 2, "a reading that is on record is not stored again")

	east.Add(c, spent("y", "m", 0.1)) // begun anew after a reset
	east.Add(c, spent("", "m", 0.2))  // and then taken up by an old host
	east.Add(call("never opened", noon), wire.Progress{Profile: "claude"})
	east.Add(call("silent", noon), wire.Progress{SessionID: "s"})
	require.Equal(t, []string{"$0.5 3 1"}, report(t, east, by("")))
}

func TestEachModelHasItsShareAndTheSessionCountsOnce(t *testing.T) {
	r := New(Options{Store: blob.Dir(t.TempDir())})
	for i, model := range []string{"big", "small", "big", "silent"} {
		r.Add(call("k", noon), spent("x", model, []float64{1, 1.25, 2, 2}[i]))
	}
	require.Equal(t, []string{"big $1.75 1 0", "small $0.25 0 0"}, report(t, r, by("model")))
}

func TestDatesAreThoseOfTheTimeZone(t *testing.T) {
	r := New(Options{Store: blob.Dir(t.TempDir())})
	for i, at := range []string{"2026-02-28T23:30:00Z", "2026-03-01T23:30:00Z", "2026-03-02T00:30:00Z", "2026-09-06T03:30:00Z"} {
		r.Add(call(at, at), spent("x", "", float64(int(1)<<i)))
	}
	for _, c := range []struct {
		q    view.CostQuery
		want []string
	}{
		{view.CostQuery{By: []string{"week"}, Until: "2026-03-02"}, []string{"2026-02-23 $3 2 0", "2026-03-02 $4 1 0"}},
		{view.CostQuery{By: []string{"week"}, Until: "2026-03-02", Timezone: "Europe/Berlin"}, []string{"2026-02-23 $1 1 0", "2026-03-02 $6 2 0"}},
		{view.CostQuery{By: []string{"month"}, Limit: 2}, []string{"2026-03 $6 2 0", "2026-09 $8 1 0"}},
		{view.CostQuery{By: []string{"day"}, Since: "2026-03-01", Until: "2026-03-01", Timezone: "America/New_York"}, []string{"2026-03-01 $6 2 0"}},
		{view.CostQuery{Since: "2026-03-01T23:30:00Z", Until: "2026-03-02T01:30:00+01:00"}, []string{"$2 1 0"}},
		// That night has no midnight there.
		{view.CostQuery{By: []string{"day"}, Since: "2026-09-05", Until: "2026-09-05", Timezone: "America/Santiago"}, []string{"2026-09-05 $8 1 0"}},
		{view.CostQuery{Since: "2026-09-06", Timezone: "America/Santiago"}, nil},
	} {
		require.Equal(t, c.want, report(t, r, c.q), "%+v", c.q)
	}
}

func TestBadQueriesAreNamed(t *testing.T) {
	for words, q := range map[string]view.CostQuery{
		`by "team"; use any of workflow`: by("team"),
		"day twice":                      by("day week day"),
		`since is "2026-02-30"`:          {Since: "2026-02-30"},
		`until is "today"`:               {Until: "today"},
		"must come before":               {Since: "2026-03-02", Until: "2026-03-01"},
		`zone "Local"`:                   {Timezone: "Local"},
		`zone "Mars"`:                    {Timezone: "Mars"},
	} {
		_, err := Parse(q)
		require.ErrorContains(t, err, words)
		require.Equal(t, view.CodeBadRequest, view.CodeOf(err))
	}
}

func TestReadingsWaitForAStoreThatIsAway(t *testing.T) {
	path := t.TempDir()
	r := New(Options{Store: blob.Mounted{Dir: blob.Dir(path)}})
	r.Add(call("k", noon), spent("x", "", 1))
	require.ErrorIs(t, r.Flush(t.Context()), blob.ErrFault)
	require.NoError(t, os.Mkdir(filepath.Join(path, blob.IdentityDir), 0o700))
	require.Equal(t, []string{"$1 1 0"}, report(t, r, by("")))
}

// counted counts the lines that are read, each of which may take a request on S3.
type counted struct {
	blob.Store
	lines atomic.Int64
}

func (c *counted) Read(ctx context.Context, run, stream, cursor string, limit int) ([]blob.Line, error) {
	lines, err := c.Store.Read(ctx, run, stream, cursor, limit)
	c.lines.Add(int64(len(lines)))
	return lines, err
}

func TestSummariesSaveReadingEachSession(t *testing.T) { checkSummaries(t, blob.Dir(t.TempDir())) }

func checkSummaries(t *testing.T, plain blob.Store) {
	store := &counted{Store: plain}
	host := func() *Records { return New(Options{Store: store, Summaries: true}) }
	first, today := host(), time.Now().UTC().Format(time.RFC3339)
	for i := range 300 {
		first.Add(call(fmt.Sprint(i), []string{"2020-03-04T12:00:00Z", today}[i%2]), spent("x", "m", 0.01))
		require.NoError(t, first.Flush(t.Context()))
	}
	require.Equal(t, []string{"m $3 300 0"}, report(t, first, by("model")))

	store.lines.Store(0)
	second := host()
	require.Equal(t, []string{"m $3 300 0"}, report(t, second, by("model")))
	require.Less(t, store.lines.Swap(0), int64(summaryLines))
	report(t, second, by("run"))
	require.Zero(t, store.lines.Load())

	first.Add(call("0", "2020-03-04T12:00:00Z"), spent("x", "m", 1.01))
	require.NoError(t, first.Flush(t.Context()))
	require.Equal(t, []string{"$4 300 0"}, report(t, host(), by("")), "a summary hides no later reading")
	rows, err := store.Rows(t.Context(), dir+"-2020-03-04")
	require.NoError(t, err)
	require.Len(t, rows, 1)
}
