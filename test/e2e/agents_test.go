//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/session"
)

// subject is a real agent: how to start it offline, and how its model calls its tools.
type subject struct {
	name string
	// configure returns the profile for an agent whose HOME is home and whose provider is at url.
	configure func(t *testing.T, home, url string) session.Agent
	write     func(path, text string) move
	shell     func(command string) move
	// read is nil for an agent that reads through its shell.
	read func(path string) move
	// instructed is the field of a request to the model that holds Instructions.
	instructed string
	// ownTool is the prefix of Trellis's tools, and readTool the agent's tool for reading files.
	ownTool, readTool string
	// families has a tool of each family but Read, as the model is offered it.
	families string
	// model is a Model other than the default, and modelID how it shows in a request.
	model, modelID string

	forks, forksAt, restricts, costs, limitsCost bool
}

func (s subject) own(tool string, args object) move { return move{tool: s.ownTool + tool, args: args} }

// installed finds a program under an agent's node_modules.
func installed(t *testing.T, agent, pattern string) string {
	found, err := filepath.Glob(filepath.Join(os.Getenv("E2E_TOOLS"), agent, "node_modules", pattern))
	require.NoError(t, err)
	require.NotEmpty(t, found, "run test/e2e/install.sh %s", agent)
	return found[0]
}

func variables(text string) map[string]string {
	env := map[string]string{}
	for entry := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

func save(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func claude() subject {
	return subject{
		name: "claude", ownTool: "mcp__trellis__", readTool: "Read", model: "haiku", modelID: `"model":"claude-haiku`,
		families: "Grep Edit Bash WebFetch Agent",
		forks:    true, forksAt: true, restricts: true, costs: true, limitsCost: true,
		configure: func(t *testing.T, _, url string) session.Agent {
			return session.Agent{
				Command: []string{installed(t, "claude", ".bin/claude-agent-acp")},
				Env: variables(`ANTHROPIC_API_KEY=dummy ANTHROPIC_BASE_URL=` + url + `
					CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_AUTOUPDATER=1 DISABLE_TELEMETRY=1`),
			}
		},
		write: func(path, text string) move {
			return move{tool: "Write", args: object{"file_path": path, "content": text}}
		},
		read:       func(path string) move { return move{tool: "Read", args: object{"file_path": path}} },
		instructed: "system",
		shell:      func(command string) move { return move{tool: "Bash", args: object{"command": command}} },
	}
}

func opencode() subject {
	return subject{
		name: "opencode", ownTool: "trellis_", readTool: "read", model: "anthropic/claude-haiku-4-5", modelID: `"model":"claude-haiku`,
		families: "grep edit bash webfetch task",
		forks:    true, restricts: true, costs: true,
		configure: func(t *testing.T, _, url string) session.Agent {
			env := variables(`OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1
				OPENCODE_DISABLE_DEFAULT_PLUGINS=1 OPENCODE_DISABLE_CLAUDE_CODE=1 npm_config_registry=` + url)
			env["OPENCODE_CONFIG_CONTENT"] = encode(object{
				"model": "anthropic/claude-sonnet-4-5", "autoupdate": false, "share": "disabled", "enabled_providers": []string{"anthropic"},
				"provider": object{"anthropic": object{"options": object{"baseURL": url + "/v1", "apiKey": "dummy"}}},
			})
			return session.Agent{Command: []string{installed(t, "opencode", "opencode-*/bin/opencode"), "acp"}, Env: env}
		},
		write: func(path, text string) move {
			return move{tool: "write", args: object{"filePath": path, "content": text}}
		},
		read:       func(path string) move { return move{tool: "read", args: object{"filePath": path}} },
		instructed: "system",
		shell: func(command string) move {
			return move{tool: "bash", args: object{"command": command, "description": "Run it"}}
		},
	}
}

func gemini() subject {
	return subject{
		name: "gemini", ownTool: "mcp_trellis_", readTool: "read_file", model: "gemini-2.5-flash-lite", modelID: "flash-lite:stream", restricts: true,
		families: "grep_search replace run_shell_command web_fetch invoke_agent",
		configure: func(t *testing.T, home, url string) session.Agent {
			save(t, filepath.Join(home, ".gemini/settings.json"), encode(object{
				"security": object{"auth": object{"selectedType": "gemini-api-key"}},
				"general":  object{"enableAutoUpdate": false, "maxAttempts": 1},
				"privacy":  object{"usageStatisticsEnabled": false}, "telemetry": object{"enabled": false},
			}))
			return session.Agent{
				Command: []string{installed(t, "gemini", ".bin/gemini"), "--acp"},
				Env:     variables(`GEMINI_API_KEY=dummy GEMINI_CLI_TRUST_WORKSPACE=true GEMINI_MODEL=gemini-2.5-pro GOOGLE_GEMINI_BASE_URL=` + url),
			}
		},
		write: func(path, text string) move {
			return move{tool: "write_file", args: object{"file_path": path, "content": text}}
		},
		read:       func(path string) move { return move{tool: "read_file", args: object{"file_path": path}} },
		instructed: "contents",
		shell:      func(command string) move { return move{tool: "run_shell_command", args: object{"command": command}} },
	}
}

func codex() subject {
	// Outside its sandbox, so that the suite does not need one.
	shell := func(command string) move {
		return move{tool: "exec_command", args: object{"cmd": command, "sandbox_permissions": "require_escalated", "justification": "Run it?"}}
	}
	return subject{
		name: "codex", ownTool: "mcp__trellis/", model: "gpt-5.4-mini", modelID: `"model":"gpt-5.4-mini"`,
		configure: func(t *testing.T, home, url string) session.Agent {
			save(t, filepath.Join(home, ".codex/config.toml"), `
model = "gpt-5.4"
model_provider = "standin"
check_for_update_on_startup = false
analytics.enabled = false
otel.metrics_exporter = "none"
features = { plugins = false, apps = false }
[model_providers.standin]
name = "standin"
base_url = "`+url+`/v1"
env_key = "OPENAI_API_KEY"
wire_api = "responses"
request_max_retries = 0
stream_max_retries = 0`)
			return session.Agent{Command: []string{installed(t, "codex", "@zed-industries/codex-acp-*/bin/codex-acp")}, Env: variables("OPENAI_API_KEY=dummy")}
		},
		write: func(path, text string) move { return shell("printf " + text + " > " + path) },
		shell: shell, instructed: "input",
	}
}
