package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/view"
)

func TestTheFirstVerbsAreReservedAndEachHasAnExample(t *testing.T) {
	for _, cmd := range new(app).newRootCommand().Commands() {
		later := slices.Contains([]string{"fake-agent", "signal", "diff", "fork", "worktrees", "schedules", "deliveries", "notifications", "mcp", "steer", "doctor", "tokens", "cost", "prune"}, cmd.Name()) // the reserved names are those of the first release that a workflow could have, and never more
		assert.Equal(t, !later, catalog.Reserved(cmd.Name()), "whether the name %s is reserved", cmd.Name())
		assert.True(t, cmd.Example != "" || cmd.GroupID == "", "%s has no example", cmd.Name())
	}
}

func TestInputAsPeopleSaveIt(t *testing.T) {
	const clean = "{\n\"name\": \"Zoë\",\n\"n\": 12345678901234567890\n}"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	read := func(text string) (string, error) {
		input, err := (&app{stdin: strings.NewReader(text)}).readInput(t.Context(), []string{"-"})
		return strings.ReplaceAll(string(input), "\r", ""), err
	}
	for _, text := range []string{"\uFEFF" + clean, utf16, "\r\n\r\n" + strings.ReplaceAll(clean, "\n", "\r\n") + "\r\n"} {
		got, err := read(text)
		require.NoError(t, err)
		assert.Equal(t, clean, got)
	}
	_, err = read(strings.ReplaceAll(clean, "ë", "\xeb"))
	require.ErrorContains(t, err, "standard input:2:12: not text in UTF-8")
}

func TestANegativeNumberIsAnArgument(t *testing.T) {
	for line, want := range map[string]string{
		"answer r -5":                         "r -5",
		"--data d answer r -1.5e3 --json":     "r -1.5e3",
		"answer r --json -5":                  "r -5",
		"answer r -- -5":                      "r -5",
		"run w -5 --title -6 -qw -7":          "w -5",
		"submit --budget -1 w -5 --data -2 x": "w -5 x",
		"edit r --position -1":                "r",
	} {
		root := new(app).newRootCommand()
		cmd, args, err := root.Find(allowNegatives(root, strings.Fields(line)))
		require.NoError(t, err)
		require.NoError(t, cmd.ParseFlags(args), line)
		assert.Equal(t, want, strings.Join(cmd.Flags().Args(), " "), line)
	}
}

func TestATaskIsShownWithTheTimeWorkedAndWhatBlocksIt(t *testing.T) {
	start := time.Now()
	shown := taskTable([]view.Task{
		{ID: "t1", Status: "done", Started: start, Ended: start.Add(time.Hour + time.Minute), DeadMS: time.Hour.Milliseconds()},
		{ID: "t2", Status: "ready", Blocked: "no\nroom"},
	})
	assert.Regexp(t, `t1 .* done .* 1m0s\nt2 .* ready \(blocked\) .* no room\n`, shown)
}
