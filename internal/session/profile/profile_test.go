package profile

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/wire"
)

func prepare(t *testing.T, name string, req wire.AgentRequest, environ ...string) (*Launch, error) {
	p, ok := Find(name)
	require.True(t, ok)
	l := &Launch{Command: p.Command, Env: Inherit(environ), Scratch: t.TempDir()}
	return l, p.Prepare(l, &req)
}

func TestInheritWithholdsTheHostsAndAParentAgentsVariables(t *testing.T) {
	require.Equal(t, map[string]string{"PATH": "/bin", "PROVIDER_KEY": "a=b", "CLAUDE_CODE_USE_BEDROCK": "1", "OPENCODE_CONFIG": "c"}, Inherit([]string{
		"PATH=/bin", "PROVIDER_KEY=a=b", "CLAUDE_CODE_USE_BEDROCK=1", "OPENCODE_CONFIG=c",
		"TRELLIS_TOKEN=x", "TEMPORAL_API_KEY=x", "PWD=/", "CLAUDECODE=1", "CLAUDE_CODE_SESSION_ID=x", "OPENCODE=1", "GEMINI_CLI=1", "CODEX_SANDBOX=x",
	}))
}

func TestARefusalNamesTheField(t *testing.T) {
	for _, c := range []struct {
		profile, field string
		req            wire.AgentRequest
	}{
		{"codex", "Tools", wire.AgentRequest{Tools: []wire.AgentTool{}}},
		{"codex", "MaxCostUSD", wire.AgentRequest{MaxCostUSD: 1}},
		{"gemini", "MaxCostUSD", wire.AgentRequest{MaxCostUSD: 1}},
		{"opencode", "MaxCostUSD", wire.AgentRequest{MaxCostUSD: 1}},
		{"opencode", "Delegate without Permissions: Allow", wire.AgentRequest{Tools: []wire.AgentTool{wire.ToolDelegate}}},
	} {
		_, err := prepare(t, c.profile, c.req)
		require.ErrorContains(t, err, c.field+" is not supported", c.profile)
	}
}

// ReadOnly narrows Tools for a profile that says Restricts, and the session then relies on the launch to apply them.
func TestRestrictsMeansThatToolsAreApplied(t *testing.T) {
	for _, name := range Names() {
		p, _ := Find(name)
		l, err := prepare(t, name, wire.AgentRequest{Tools: []wire.AgentTool{wire.ToolRead}})
		require.Equal(t, p.Restricts, err == nil && l.Tools, name)
	}
}

func TestClaudeTellsNoToolsFromAllTools(t *testing.T) {
	for want, tools := range map[string][]wire.AgentTool{"": nil, "[]": {}, `["Read","Glob","Grep"]`: {wire.ToolRead, wire.ToolSearch}} {
		l, err := prepare(t, "claude", wire.AgentRequest{Tools: tools})
		require.NoError(t, err)
		raw, err := json.Marshal(l.Meta["claudeCode"])
		require.NoError(t, err)
		var sent struct{ Options map[string]json.RawMessage }
		require.NoError(t, json.Unmarshal(raw, &sent))
		require.Equal(t, want, string(sent.Options["tools"]))
	}
}

func TestOpenCodeKeepsThePersonsConfigurationButNotTheirPermissions(t *testing.T) {
	req := wire.AgentRequest{Instructions: "Be brief.", Tools: []wire.AgentTool{wire.ToolRead, wire.ToolEdit}}
	l, err := prepare(t, "opencode", req, opencodeConfig+`={"model": "m", "instructions": ["theirs.md"], "agent": {"build": {"permission": {"bash": "allow"}}}}`)
	require.NoError(t, err)
	var config struct {
		Model        string
		Instructions []string
		Permission   map[string]string
		Agent        map[string]struct{ Permission map[string]string }
	}
	require.NoError(t, json.Unmarshal([]byte(l.Env[opencodeConfig]), &config))
	require.Equal(t, []string{"m", "theirs.md"}, []string{config.Model, config.Instructions[0]})
	text, err := os.ReadFile(config.Instructions[1])
	require.NoError(t, err)
	require.Equal(t, req.Instructions, string(text))
	require.Subset(t, config.Permission, map[string]string{"*": "deny", "read": "allow", "edit": "ask", "bash": "deny", "task": "deny", "trellis_*": "allow"})
	require.Equal(t, config.Permission, config.Agent["build"].Permission)

	_, err = prepare(t, "opencode", req, opencodeConfig+"=null")
	require.ErrorContains(t, err, "must be a JSON object")
}

func TestGeminiIsDeniedAllButItsTools(t *testing.T) {
	l, err := prepare(t, "gemini", wire.AgentRequest{Tools: []wire.AgentTool{wire.ToolRead, wire.ToolShell}})
	require.NoError(t, err)
	raw, err := os.ReadFile(l.Command[slices.Index(l.Command, "--admin-policy")+1])
	require.NoError(t, err)
	type rule struct {
		ToolName, McpName, Decision string
		Priority                    int
	}
	var policy struct{ Rule []rule }
	require.NoError(t, toml.Unmarshal(raw, &policy))
	for tool, want := range map[string]string{"read_file": "allow", "run_shell_command": "ask_user", "write_file": "deny", "mcp_trellis_submit": "allow"} {
		matching := slices.DeleteFunc(slices.Clone(policy.Rule), func(r rule) bool { return r.McpName != "" || r.ToolName != tool && r.ToolName != "*" })
		require.Equal(t, want, slices.MaxFunc(matching, func(a, b rule) int { return a.Priority - b.Priority }).Decision, tool)
	}
}

func TestCodexGetsItsInstructionsAsOneTOMLValue(t *testing.T) {
	const text = "Say \"<hi>\"\\\n\x00\x7f名\nmodel = 'other'"
	l, err := prepare(t, "codex", wire.AgentRequest{Instructions: text})
	require.NoError(t, err)
	var config map[string]string
	require.NoError(t, toml.NewDecoder(strings.NewReader(l.Command[slices.Index(l.Command, "-c")+1])).Decode(&config))
	require.Equal(t, map[string]string{"developer_instructions": text}, config)
}

func TestLoopbackBypassesAProxy(t *testing.T) {
	for want, env := range map[string]map[string]string{
		"127.0.0.1":           {},
		".corp,127.0.0.1,lan": {"no_proxy": ".corp, lan", "NO_PROXY": "lan"},
		"*":                   {"NO_PROXY": "*"},
	} {
		BypassProxy(env)
		require.Equal(t, map[string]string{"no_proxy": want, "NO_PROXY": want}, env)
	}
}
