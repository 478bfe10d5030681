//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/session"
)

// subject is a real agent: how to start it offline, and how its model calls its tools.
type subject struct {
	name string
	// configure returns the profile for an agent whose provider is at url. It has only what the manual tells a user to give.
	configure func(t *testing.T, url string) session.Agent
	// limit makes the provider's reply for a usage limit.
	limit func(reset time.Time) refusal
	write func(path, text string) move
	shell func(command string) move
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

	forks, forksAt, restricts, costs, limitsCost, steers bool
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

func anthropicLimit(reset time.Time) refusal {
	return refusal{
		status: http.StatusTooManyRequests,
		header: variables(fmt.Sprintf("anthropic-ratelimit-unified-status=rejected anthropic-ratelimit-unified-representative-claim=five_hour anthropic-ratelimit-unified-reset=%d retry-after=%d",
			reset.Unix(), int(time.Until(reset).Seconds()))),
		body: object{"type": "error", "error": object{"type": "rate_limit_error", "message": "This request would exceed your account's rate limit. Please try again later."}},
	}
}

func claude() subject {
	return subject{
		name: "claude", ownTool: "mcp__trellis__", readTool: "Read", model: "haiku", modelID: `"model":"claude-haiku`,
		families: "Grep Edit Bash WebFetch Agent",
		forks:    true, forksAt: true, restricts: true, costs: true, limitsCost: true,
		steers: true,
		configure: func(t *testing.T, url string) session.Agent {
			return session.Agent{Command: []string{installed(t, "claude", ".bin/claude-agent-acp")}, Env: variables("ANTHROPIC_API_KEY=dummy ANTHROPIC_BASE_URL=" + url)}
		},
		limit: anthropicLimit,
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
		configure: func(t *testing.T, url string) session.Agent {
			return session.Agent{
				Command: []string{installed(t, "opencode", "opencode-*/bin/opencode"), "acp"},
				Env:     variables(`ANTHROPIC_API_KEY=dummy ANTHROPIC_BASE_URL=` + url + `/v1 OPENCODE_CONFIG_CONTENT={"model":"anthropic/claude-sonnet-4-5"}`),
			}
		},
		limit: anthropicLimit,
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
		configure: func(t *testing.T, url string) session.Agent {
			return session.Agent{Command: []string{installed(t, "gemini", ".bin/gemini"), "--acp"}, Env: variables("GEMINI_API_KEY=dummy GOOGLE_GEMINI_BASE_URL=" + url)}
		},
		limit: func(reset time.Time) refusal {
			return refusal{status: http.StatusTooManyRequests, body: object{"error": object{
				"code": 429, "status": "RESOURCE_EXHAUSTED",
				"message": "You have exhausted your capacity on this model. Your quota will reset after " + time.Until(reset).Round(time.Second).String() + ".",
			}}}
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
		name: "codex", ownTool: "mcp__trellis__", model: "gpt-6.1-terra", modelID: `"model":"gpt-6.1-terra"`,
		steers: true, forks: true,
		configure: func(t *testing.T, url string) session.Agent {
			return session.Agent{Command: []string{installed(t, "codex", ".bin/codex-acp")}, Env: variables("OPENAI_API_KEY=dummy OPENAI_BASE_URL=" + url + "/v1")}
		},
		limit: func(reset time.Time) refusal {
			return refusal{status: http.StatusTooManyRequests, body: object{"error": object{"type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset.Unix()}}}
		},
		write: func(path, text string) move { return shell("printf " + text + " > " + path) },
		shell: shell, instructed: "input",
	}
}
