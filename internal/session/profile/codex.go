package profile

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/wire"
)

const codexConfig = "CODEX_CONFIG"

// codex serves two adapters of the same name. The pinned one reads CODEX_CONFIG and ignores -c; Zed's archived one does the reverse.
func codex(l *Launch, req *wire.AgentRequest) error {
	switch {
	case req.Tools != nil:
		return Refuse("Tools", "Codex does all its work through a shell (Permissions: ReadOnly keeps that read-only)")
	case req.MaxCostUSD > 0:
		return Refuse("MaxCostUSD", "Codex reports no cost")
	}
	if req.Instructions != "" {
		var config map[string]any
		if err := json.Unmarshal([]byte(cmp.Or(l.Env[codexConfig], "{}")), &config); err != nil || config == nil {
			return fmt.Errorf("%s must be a JSON object", codexConfig)
		}
		config["developer_instructions"] = req.Instructions
		raw, err := json.Marshal(config)
		if err != nil {
			return err
		}
		l.Env[codexConfig] = string(raw)
		l.Command = append(l.Command, "-c", "developer_instructions="+settings.Quote(req.Instructions))
	}
	l.Modes = []string{"read-only"}
	if req.Permissions == wire.PermitAllow {
		l.Modes = []string{"workspace-write", "auto"}
	}
	// Its own sandbox cannot be made inside Trellis's, which takes its place where nobody is to be asked.
	if l.Sandbox != nil && (req.Permissions == wire.PermitAllow || req.Permissions != wire.PermitAsk && len(req.MCPServers) == 0) {
		l.Modes, l.ReadOnly = []string{"agent-full-access", "full-access"}, req.Permissions != wire.PermitAllow
	}
	l.Capabilities = map[string]any{
		"auth": map[string]any{"_meta": map[string]any{"gateway": true}},
		// Without this, it reports a turn that failed as one that ended well, with the error for its text.
		"_meta": map[string]any{"jetbrains": map[string]any{"air": map[string]any{"version": 1, "capabilities": []string{"sessionFailure"}}}},
	}
	l.Env["CODEX_ACP_PROMPT_SUGGESTIONS"] = "false" // which that also turns on, at a request to the model for each turn
	for _, login := range [][2]string{{"CODEX_API_KEY", "codex-api-key"}, {"OPENAI_API_KEY", "openai-api-key"}} {
		if key := l.Env[login[0]]; key != "" {
			// A gateway lasts as long as the process. The method "api-key" would save the key as the user's login.
			gateway := map[string]any{"baseUrl": cmp.Or(l.Env["OPENAI_BASE_URL"], "https://api.openai.com/v1"), "headers": map[string]string{"Authorization": "Bearer " + key}}
			l.Logins = append(l.Logins, Login{Method: "gateway", Meta: map[string]any{"gateway": gateway}},
				Login{Method: login[1], Effect: "Codex saves the key as your login"})
		}
	}
	l.Connects, l.NotLoggedIn = connectLimit, "set OPENAI_API_KEY, or run: codex-acp login"
	l.Instructions, l.ThoughtsInOutput, l.ToolsOutliveCancel = true, true, true
	return nil
}
