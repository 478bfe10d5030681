// Package faketest gives tests a scripted agent without a build: the test
// binary plays it. A package that uses it calls Main first thing in TestMain.
package faketest

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/session/fakeagent"
)

const verb = "fake-agent"

// Main plays the agent and exits, if this process was started as one.
func Main() {
	if len(os.Args) != 3 || os.Args[1] != verb {
		return
	}
	if err := fakeagent.Serve(context.Background(), os.Args[2], os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Agent is a script in a scratch directory.
type Agent struct {
	// Script is the script's path, and Command starts the test binary on it.
	Script  string
	Command []string
	t       testing.TB
}

// New saves a script, and has it keep a record.
func New(t testing.TB, script string) *Agent {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "agent.toml")
	require.NoError(t, os.WriteFile(path, []byte("record = 'seen.jsonl'\n"+script), 0o600))
	return &Agent{Script: path, Command: []string{self, verb, path}, t: t}
}

// Path names a file beside the script.
func (a *Agent) Path(name string) string { return filepath.Join(filepath.Dir(a.Script), name) }

// Release ends the steps that wait for name.
func (a *Agent) Release(name string) {
	a.t.Helper()
	require.NoError(a.t, os.WriteFile(a.Path(name), nil, 0o600))
}

// Seen returns the prompts that the agent has received.
func (a *Agent) Seen() []fakeagent.Seen {
	a.t.Helper()
	seen, err := fakeagent.ReadRecord(a.Path("seen.jsonl"))
	require.NoError(a.t, err)
	return seen
}

// Await returns what was seen, once that is at least n prompts.
func (a *Agent) Await(n int) []fakeagent.Seen {
	a.t.Helper()
	require.Eventually(a.t, func() bool { return len(a.Seen()) >= n }, 2*time.Minute, 10*time.Millisecond, "waiting for prompt %d", n)
	return a.Seen()
}

// Settings returns the part of a trellis.toml that makes this the default
// agent. It opens a table, so other top-level keys must come before it.
func (a *Agent) Settings() string {
	command, err := json.Marshal(a.Command)
	require.NoError(a.t, err)
	return fmt.Sprintf("default_agent = 'scripted'\n[agents.scripted]\ncommand = %s\n", command)
}
