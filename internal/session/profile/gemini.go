package profile

import (
	"fmt"
	"strings"

	"github.com/trellis-flow/trellis/internal/settings"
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
	// Over ACP, a rule that names an MCP server gets its tools listed, but does not match when one is called.
	for _, tool := range []string{"log", "read_log", "submit", "ask"} {
		rule("allow", 900, "toolName = "+settings.Quote("mcp_"+ToolServer+"_"+tool))
	}
	if req.Tools != nil {
		rule("deny", 100, `toolName = "*"`)
		for _, name := range named(req.Tools, map[wire.AgentTool]string{
			wire.ToolRead:   "read_file read_many_files",
			wire.ToolSearch: "glob grep_search list_directory",
		}) {
			rule("allow", 500, "toolName = "+settings.Quote(name))
		}
		for _, name := range named(req.Tools, map[wire.AgentTool]string{
			wire.ToolEdit:     "replace write_file",
			wire.ToolShell:    "run_shell_command",
			wire.ToolWeb:      "web_fetch google_web_search",
			wire.ToolDelegate: "invoke_agent",
		}) {
			rule("ask_user", 500, "toolName = "+settings.Quote(name))
		}
		rule("ask_user", 500, "toolName = \"*\"\nmcpName = \"*\"")
		l.Command = append(l.Command, "--allowed-mcp-server-names="+ToolServer)
		for _, s := range req.MCPServers {
			l.Command = append(l.Command, "--allowed-mcp-server-names="+s.Name)
		}
	}
	path, err := l.file("policy.toml", policy.String())
	l.Command = append(l.Command, "--admin-policy", path)
	if req.Model != "" {
		l.Command = append(l.Command, "--model="+req.Model)
	}
	l.Modes, l.Connects = []string{"default"}, connectLimit
	l.NotLoggedIn = "set GEMINI_API_KEY, or log in with gemini as the user who runs the host"
	l.Enter = func(dir string) string { return geminiTrust(l, dir) }
	l.Logins, l.Model, l.Tools = geminiLogins(l), true, true
	return err
}
