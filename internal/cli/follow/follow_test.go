package follow

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func chunk(agent string, kind wire.ChunkKind, text string) Item {
	return Item{Chunk: &view.Chunk{Session: agent, Agent: agent, Kind: kind, Text: text, Input: "{}"}}
}

func TestPrinter(t *testing.T) {
	mixed := []Item{
		chunk("a", wire.ChunkPrompt, "Do it\nwell"), chunk("a", wire.ChunkThought, "hm"), chunk("a", wire.ChunkToolCall, "ls"),
		{Chunk: &view.Chunk{Session: "a", Agent: "a", Kind: wire.ChunkToolResult, Text: "no\nway", Failed: true}},
	}
	for name, c := range map[string]struct {
		full  bool
		items []Item
		want  []string
	}{
		"joins the chunks of each session": {
			items: []Item{chunk("a", wire.ChunkText, "He"), chunk("b", wire.ChunkText, "Wor"), chunk("a", wire.ChunkText, "llo\nbye"), chunk("b", wire.ChunkText, "ld\n")},
			want:  []string{"a │ Hello", "b │ World", "a │ bye"},
		},
		"ends a line before a tool call": {
			items: []Item{chunk("a", wire.ChunkText, "Looking"), chunk("a", wire.ChunkToolCall, "ls")},
			want:  []string{"a │ Looking", "a │ ▸ ls"},
		},
		"labels every line of a run's text": {
			items: []Item{{Node: "n", TaskID: "t1", Log: &view.LogEntry{Text: "one\r\n\n✓ forged"}}},
			want:  []string{"n t1 │ one", "n t1 │ ✓ forged"},
		},
		"shortens by default": {items: mixed, want: []string{"a │ » Do it …", "a │ ▸ ls", "a │   failed: no …"}},
		"shows all if asked":  {items: mixed, full: true, want: []string{"a │ » Do it", "a │ well", "a │ hm", "a │ ▸ ls {}", "a │   failed: no", "a │ way"}},
	} {
		var out strings.Builder
		p := &Printer{Console: console.New(nil, &out), Full: c.full}
		p.Print(c.items)
		p.Flush()
		assert.Equal(t, "  "+strings.Join(c.want, "\n  ")+"\n", out.String(), name)
	}
}

func TestProgressReportsEachChangeOnce(t *testing.T) {
	type tasks = map[machine.TaskStatus]int
	running := view.Run{ID: "r", Status: machine.Running}
	var out strings.Builder
	p := progress{console: console.New(nil, &out), shown: map[string]counts{}}
	for _, step := range []struct {
		run             view.Run
		tasks           tasks
		printed, status string
	}{
		{running, nil, "", ""},
		{running, tasks{machine.TaskRunning: 1}, "… work\n", "work"},
		{running, tasks{machine.TaskReady: 2, machine.TaskDone: 1}, "", "work 1/3"},
		{running, tasks{machine.TaskDone: 2, machine.TaskDeadLetter: 1}, "✗ work 1 of 3 failed\n", ""},
		{running, tasks{machine.TaskDone: 2, machine.TaskCancelled: 1}, "- work 1 of 3 cancelled\n", ""},
		{running, tasks{machine.TaskDone: 3}, "✓ work ×3\n", ""},
		{
			view.Run{ID: "r", Status: machine.Paused, OverBudget: true, BudgetUSD: new(0.001), Spend: view.Spend{CostUSD: new(0.5)}},
			tasks{machine.TaskDone: 3},
			"The run has spent its budget of $0.0010. Raise it with: trellis edit r --budget USD\n", "paused  · $0.50",
		},
	} {
		out.Reset()
		for range 2 {
			p.update(step.run, view.RunGraph{Nodes: []view.RunNode{{Node: view.Node{Name: "work"}, Tasks: step.tasks}}})
		}
		assert.Equal(t, step.printed, out.String())
		assert.Equal(t, step.status, p.summary)
	}
}

func TestABlockIsReportedWhenItBeginsAndWhenItEnds(t *testing.T) {
	var out strings.Builder
	p := progress{console: console.New(nil, &out)}
	// Between two refusals, each try leaves the run unblocked for a moment.
	for second, reason := range []string{"", "no room\n✓ \x1b[2Jforged", "", "still no room", "", "", "", "", "", ""} {
		p.noteBlocked(view.Run{Status: machine.Running, Blocked: reason}, time.Unix(int64(second), 0))
	}
	assert.Equal(t, "The run is blocked, and waits: no room ✓ forged\nThe run is no longer blocked.\n", out.String())
}

// The dashboard's test has the same cases.
func TestDollars(t *testing.T) {
	for usd, want := range map[float64]string{0: "$0.00", 0.125: "$0.13", 0.615: "$0.62", 2.5: "$2.50", 0.00125: "$0.0013", 0.00004: "<$0.0001"} {
		assert.Equal(t, want, Dollars(&usd))
	}
}

func TestAShellReadsTheKeyInASignalsCommandAsItIs(t *testing.T) {
	for _, key := range []string{"ci", "build 7", "it's $HOME", "-x", "two\nlines, 'quoted' \\ \"Zoë\"\x1b[2J"} {
		line := SignalCommand(`printf '%s\0'`, "r", key)
		assert.False(t, strings.ContainsFunc(line, unicode.IsControl), line)
		out, err := exec.CommandContext(t.Context(), "bash", "-c", strings.TrimSuffix(line, " [VALUE]")).Output()
		require.NoError(t, err)
		want := []string{"signal", "r", key, ""}
		if key[0] == '-' {
			want = slices.Insert(want, 2, "--")
		}
		assert.Equal(t, want, strings.Split(string(out), "\x00"))
	}
}
