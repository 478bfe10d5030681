package profile

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"

	"github.com/trellis-flow/trellis/internal/wire"
)

const opencodeConfig = "OPENCODE_CONFIG_CONTENT"

//go:embed opencode.js
var opencodePlugin string

func opencode(l *Launch, req *wire.AgentRequest) error {
	if req.Permissions != wire.PermitAllow && slices.Contains(req.Tools, wire.ToolDelegate) {
		return Refuse("the tool Delegate without Permissions: Allow", "the permission requests of OpenCode's sub-agents never arrive")
	}
	if req.MaxCostUSD > 0 {
		return Refuse("MaxCostUSD", "OpenCode reports its cost only when it has finished")
	}
	var config map[string]any
	if err := json.Unmarshal([]byte(cmp.Or(l.Env[opencodeConfig], "{}")), &config); err != nil || config == nil {
		return fmt.Errorf("%s must be a JSON object, without comments", opencodeConfig)
	}
	rules := opencodeRules(req)
	config["permission"] = rules
	section(section(config, "agent"), "build")["permission"] = rules // an agent's own rules win
	section(config, "experimental")["continue_loop_on_deny"] = true
	if req.Instructions != "" {
		path, err := l.file("instructions.md", req.Instructions)
		if err != nil {
			return err
		}
		others, _ := config["instructions"].([]any)
		config["instructions"] = append(others, path)
	}
	plugin, err := l.file("trellis.js", opencodePlugin)
	if err != nil {
		return err
	}
	plugins, _ := config["plugin"].([]any)
	config["plugin"] = append(plugins, (&url.URL{Scheme: "file", Path: plugin}).String())
	raw, err := json.Marshal(config)
	l.Env[opencodeConfig] = string(raw)
	l.Modes, l.Connects = []string{"build"}, connectLimit
	l.NotLoggedIn = "set your provider's key, or run: opencode auth login"
	l.Instructions, l.Tools, l.ForkKeepsCost = true, true, true
	return err
}

// opencodeRules makes OpenCode ask, as it otherwise hardly does. The last rule
// that matches wins, and "*" is encoded first.
func opencodeRules(req *wire.AgentRequest) map[string]string {
	guarded := "ask"
	if req.Permissions == wire.PermitAllow {
		guarded = "allow"
	}
	rules := map[string]string{
		"*": guarded, "external_directory": guarded, "doom_loop": guarded,
		"todowrite": "allow", ToolServer + "_*": "allow", "question": "deny",
	}
	if req.Tools != nil {
		rules["*"] = "deny"
	}
	for _, server := range req.MCPServers {
		rules[server.Name+"_*"] = guarded
	}
	grant := func(family wire.AgentTool, rule string, names ...string) {
		if req.Tools != nil && !slices.Contains(req.Tools, family) {
			rule = "deny"
		}
		for _, name := range names {
			rules[name] = rule
		}
	}
	grant(wire.ToolRead, "allow", "read")
	grant(wire.ToolSearch, "allow", "glob", "grep", "list")
	grant(wire.ToolEdit, guarded, "edit")
	grant(wire.ToolShell, guarded, "bash")
	grant(wire.ToolWeb, guarded, "webfetch", "websearch")
	rules["task"] = "deny"
	if req.Permissions == wire.PermitAllow {
		grant(wire.ToolDelegate, "allow", "task")
	}
	return rules
}

func section(config map[string]any, key string) map[string]any {
	inner, ok := config[key].(map[string]any)
	if !ok {
		inner = map[string]any{}
		config[key] = inner
	}
	return inner
}
