//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/wire"
)

// A person's own agent starts `trellis mcp`, which starts a server, and follows a run to its end.
func TestOperatorsTools(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		project, work := t.TempDir(), t.TempDir()
		save(t, project+"/trellis.toml", "default_agent = 'demo'\n")
		tool := func(name string, args object) move {
			return move{tool: strings.Replace(r.ownTool, "trellis", "operator", 1) + name, args: args}
		}
		server := wire.MCPServer{
			Name: "operator", Command: []string{os.Getenv("E2E_TRELLIS"), "mcp", "--config", project + "/trellis.toml"},
			Env: map[string]string{"TRELLIS_TEMPORAL_CLI": os.Getenv("TRELLIS_TEMPORAL_CLI")},
		}
		input, err := json.Marshal(object{"want": "Anything"})
		require.NoError(t, err)
		r.call(wire.StopEndTurn, wire.AgentRequest{Prompt: "Run it.", Permissions: wire.PermitAllow, MCPServers: []wire.MCPServer{server}},
			tool("register", object{"target": "github.com/trellis-flow/trellis/graph/steps:Starter"}),
			tool("start", object{"workflow": "starter", "input": string(input), "id": "r1", "workspace": work}),
			tool("show", object{"run": "r1", "wait_seconds": 50}), tool("show", object{"run": "r1", "wait_seconds": 50}), say("It is done."))
		require.Contains(t, r.api.last(), "run r1 of starter: completed")
		require.FileExists(t, work+"/demo.md")
	})
}
