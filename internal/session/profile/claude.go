package profile

import (
	"cmp"

	"github.com/trellis-flow/trellis/internal/wire"
)

func claude(l *Launch, req *wire.AgentRequest) error {
	options := map[string]any{
		// A workspace's own settings could run hooks unasked, or approve tools.
		"settingSources":      []string{"user"},
		"allowedTools":        []string{"mcp__" + ToolServer},
		"disallowedTools":     []string{"EnterPlanMode", "EnterWorktree"},
		"promptSuggestions":   false,
		"forwardSubagentText": true,
	}
	if req.Tools != nil {
		options["strictMcpConfig"] = true
		options["tools"] = named(req.Tools, map[wire.AgentTool]string{
			wire.ToolRead:     "Read",
			wire.ToolSearch:   "Glob Grep",
			wire.ToolEdit:     "Edit Write NotebookEdit",
			wire.ToolShell:    "Bash TaskStop",
			wire.ToolWeb:      "WebFetch WebSearch",
			wire.ToolDelegate: "Agent",
		})
	}
	if req.Model != "" {
		options["model"] = req.Model
	}
	if req.MaxTurns > 0 {
		options["maxTurns"] = req.MaxTurns
	}
	if req.MaxCostUSD > 0 {
		options["maxBudgetUsd"] = req.MaxCostUSD
	}
	l.Meta = map[string]any{"claudeCode": map[string]any{"options": options}}
	if req.Instructions != "" {
		l.Meta["systemPrompt"] = map[string]string{"append": req.Instructions}
	}
	if req.ForkAt != "" {
		point := map[string]any{"version": 1, "messageId": req.ForkAt}
		l.Meta["jetbrains"] = map[string]any{"air": map[string]any{"fork": point}}
	}
	// In its first mode, a classifier decides on permissions and nobody is asked.
	l.Modes, l.Connects = []string{"default"}, connectLimit
	l.NotLoggedIn = "set ANTHROPIC_API_KEY, or log in with Claude Code as the user who runs the host"
	// Left alone, it retries even a bad key for three minutes, in silence.
	l.Env["CLAUDE_CODE_MAX_RETRIES"] = cmp.Or(l.Env["CLAUDE_CODE_MAX_RETRIES"], "2")
	l.Instructions, l.Model, l.Tools, l.MaxTurns, l.MaxCost, l.ForkAt = true, true, true, true, true, true
	return nil
}
