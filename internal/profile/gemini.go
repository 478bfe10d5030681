package profile

import (
	"fmt"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
)

// gemini leaves Instructions to the first message: Gemini can replace its system prompt, but not add to it.
func gemini(l *Launch, req *wire.AgentRequest) error {
	if req.MaxCostUSD > 0 {
		return Refuse("MaxCostUSD", "Gemini reports no cost")
	}
	var policy strings.Builder
	rule := func(decision string, priority int, subject string) {
		fmt.Fprintf(&policy, "[[rule]]\n%s\ndecision = %q\npriority = %d\n", subject, decision, priority)
	}
	server := func(name string) string { return "toolName = \"*\"\nmcpName = " + quote(name) }
	rule("allow", 900, server(ToolServer))
	if req.Tools != nil {
		rule("deny", 100, `toolName = "*"`)
		for _, name := range named(req.Tools, map[wire.AgentTool]string{
			wire.ToolRead:   "read_file read_many_files",
			wire.ToolSearch: "glob grep_search list_directory",
		}) {
			rule("allow", 500, "toolName = "+quote(name))
		}
		for _, name := range named(req.Tools, map[wire.AgentTool]string{
			wire.ToolEdit:     "replace write_file",
			wire.ToolShell:    "run_shell_command",
			wire.ToolWeb:      "web_fetch google_web_search",
			wire.ToolDelegate: "invoke_agent",
		}) {
			rule("ask_user", 500, "toolName = "+quote(name))
		}
		for _, s := range req.MCPServers {
			rule("ask_user", 500, server(s.Name))
		}
	}
	path, err := l.file("policy.toml", policy.String())
	l.Command = append(l.Command, "--admin-policy", path)
	if req.Model != "" {
		l.Command = append(l.Command, "--model="+req.Model)
	}
	l.Mode = "default"
	l.Model, l.Tools = true, true
	return err
}
