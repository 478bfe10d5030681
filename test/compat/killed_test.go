package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/testkit/hosttest"
)

// The reply is given once, so only the session that had begun can end well.
const killedScript = `
sessions = "agent-sessions"

[[reply]]
times = 1
steps = [{ cost = 0.25 }, { log = "at work" }, { wait = "go-on" }, { cost = 0.5 }]
say = "Drafted."
`

const killedSettings = `
heartbeat = "10s"
default_agent = "scripted"
agents.scripted.command = [%q, "fake-agent", %q]
workflows.free.target = "flows.go:Free"
workflows.pooled = { target = "flows.go:Pooled", pool = "desk" }
pools.desk.capacity = 1
`

// serveProject has a trellis command serve the project of killed.zip.
func serveProject(t *testing.T, program, dir string) *hosttest.Process {
	t.Helper()
	script := filepath.Join(dir, "agent.toml")
	require.NoError(t, os.WriteFile(script, []byte(killedScript), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "trellis.toml"), fmt.Appendf(nil, killedSettings, program, script), 0o600))
	return hosttest.SpawnProgram(t, program, dir)
}

func TestTheRunsOfAKilledHostFinish(t *testing.T) {
	t.Parallel()
	for _, archive := range recordings(t, "killed.zip") {
		t.Run(archive, func(t *testing.T) {
			t.Parallel()
			dir := unpack(t, archive)
			require.NoError(t, os.WriteFile(filepath.Join(dir, "go-on"), nil, 0o600))
			h := serveProject(t, hosttest.Binary(t), dir)
			h.Answer(h.Questions("question", 1)[0], "Dawn")
			h.Answer(h.Questions("fan", 1)[0], "Dusk")

			// No node has a retry to spend. See play in testdata/midflight.go for the outputs.
			for id, output := range map[string]string{
				"session":  `"true Drafted. false"`,
				"question": `"true Dawn false"`,
				"sleep":    `"true sleep false"`,
				"holding":  `"true body false"`,
				"queued":   `"false done false"`,
				"fan":      `["true done true", "true body false", "true Dusk false"]`,
			} {
				assert.JSONEq(t, output, h.Output(id), id)
			}
			assert.Equal(t, new(0.75), h.Run("session").CostUSD)
			h.Until("the pool is free", func() bool {
				pools, err := h.API.Pools(t.Context())
				require.NoError(t, err)
				return pools[0].InUse == 0
			})
		})
	}
}
