package profile

import (
	"path"
	"slices"
	"strings"
)

// Inherit returns the part of a host's environment that an agent may have. It
// leaves out the means to control the host, its collector's key, and the variables by which an
// agent that started the host would have this one pass for its own child.
// Providers' keys and settings stay.
func Inherit(environ []string) map[string]string {
	withheld := strings.Fields(`
		TRELLIS_* TEMPORAL_* OTEL_EXPORTER_OTLP_*HEADERS PWD OLDPWD AGENT AI_AGENT
		CLAUDECODE CLAUDE_PID CLAUDE_PROJECT_DIR CLAUDE_ENV_FILE CLAUDE_AGENT_SDK_*
		CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_EXECPATH CLAUDE_CODE_SSE_PORT CLAUDE_CODE_*SESSION*
		CLAUDE_CODE_MESSAGING_* CLAUDE_CODE_REMOTE* CLAUDE_CODE_*_FILE_DESCRIPTOR
		OPENCODE OPENCODE_PID OPENCODE_CLIENT OPENCODE_PERMISSION OPENCODE_SERVER_*
		GEMINI_CLI GEMINI_CLI_IDE_* GEMINI_CLI_NO_RELAUNCH
		CODEX_SANDBOX* CODEX_THREAD_ID CODEX_CI CODEX_INTERNAL_*`)
	env := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if !slices.ContainsFunc(withheld, func(pattern string) bool {
			matches, _ := path.Match(pattern, name) // the patterns are sound
			return matches
		}) {
			env[name] = value
		}
	}
	return env
}

// BypassProxy keeps requests to Trellis's tools, and so their token, away from any proxy that env names.
// Programs differ in which spelling of the variable they read, so both get the entries of both.
func BypassProxy(env map[string]string) {
	hosts := strings.FieldsFunc(env["no_proxy"]+","+env["NO_PROXY"]+",127.0.0.1", func(r rune) bool { return r == ',' || r == ' ' })
	if slices.Contains(hosts, "*") { // which some honour only when it stands alone
		hosts = []string{"*"}
	}
	slices.Sort(hosts)
	env["no_proxy"] = strings.Join(slices.Compact(hosts), ",")
	env["NO_PROXY"] = env["no_proxy"]
}
