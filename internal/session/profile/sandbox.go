package profile

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/sandbox"
	"github.com/trellis-flow/trellis/internal/sandbox/proxy"
)

// What each agent needs in a sandbox. Its own directory is private there, since it keeps scripts and programs in it that it would
// later run outside. Its settings are read-only. Its sessions and its login, which it renews, are the user's own.

// Needs is what an agent must have in a sandbox.
type Needs struct {
	sandbox.Needs
	// Variables has patterns for its credentials.
	Variables []string
}

func in(dir, names string) (paths []string) {
	for name := range strings.FieldsSeq(names) {
		paths = append(paths, filepath.Clean(dir)+"/"+name)
	}
	return paths
}

// provider adds the host of a base URL that is set, or else the usual ones.
func (n *Needs) provider(baseURL string, usual ...string) {
	if host := proxy.HostOf(baseURL); host != "" {
		usual = []string{host}
	}
	n.Hosts = append(n.Hosts, usual...)
}

var baseURLSetting = regexp.MustCompile(`(?im)^[^#\n]*?base_?url["']?\s*[:=]\s*["']?(https?://[^"'\s]+)|[{,]\s*"\w*base_?url"\s*:\s*"(https?://[^"]+)`)

// baseURLsIn adds the hosts that the user's own settings name, in JSON, in TOML or as variables.
func (n *Needs) baseURLsIn(text string, files ...string) {
	for _, file := range files {
		raw, _ := os.ReadFile(file) // most are absent
		text += "\n" + string(raw)
	}
	for _, match := range baseURLSetting.FindAllStringSubmatch(text, -1) {
		n.provider(cmp.Or(match[1], match[2]))
	}
}

func vertexHosts(location string) []string {
	return []string{"oauth2.googleapis.com", "aiplatform.googleapis.com", cmp.Or(location, "us-central1") + "-aiplatform.googleapis.com"}
}

func claudeNeeds(l *Launch) (n Needs) {
	env := l.Env
	dir := cmp.Or(env["CLAUDE_CONFIG_DIR"], filepath.Join(env["HOME"], ".claude"))
	n.Private, n.Write = []string{dir}, in(dir, "projects/ todos/ tasks/ .credentials.json")
	n.Read = in(dir, "settings.json CLAUDE.md agents commands hooks output-styles plugins rules skills")
	n.Copy = in(cmp.Or(env["CLAUDE_CONFIG_DIR"], env["HOME"]), ".claude.json")
	n.Variables = []string{"ANTHROPIC_*", "CLAUDE_CODE_*"}
	switch region := cmp.Or(env["AWS_REGION"], "us-east-1"); {
	case env["CLAUDE_CODE_USE_BEDROCK"] != "":
		n.Variables = append(n.Variables, "AWS_*")
		n.provider(env["ANTHROPIC_BEDROCK_BASE_URL"], "bedrock-runtime."+region+".amazonaws.com", "bedrock."+region+".amazonaws.com")
	case env["CLAUDE_CODE_USE_VERTEX"] != "":
		n.Variables = append(n.Variables, "GOOGLE_*")
		n.provider(env["ANTHROPIC_VERTEX_BASE_URL"], vertexHosts(env["CLOUD_ML_REGION"])...)
	default:
		n.provider(env["ANTHROPIC_BASE_URL"], "api.anthropic.com", "platform.claude.com")
	}
	n.baseURLsIn("", filepath.Join(dir, "settings.json"))
	env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"] = cmp.Or(env["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"], "1")
	return n
}

func codexNeeds(l *Launch) (n Needs) {
	dir := cmp.Or(l.Env["CODEX_HOME"], filepath.Join(l.Env["HOME"], ".codex"))
	n.Private, n.Write, n.Read = []string{dir}, in(dir, "sessions/ auth.json"), in(dir, "config.toml AGENTS.md prompts rules")
	n.Variables = []string{"OPENAI_*", "CODEX_*"}
	n.provider(l.Env["OPENAI_BASE_URL"], "api.openai.com", "chatgpt.com", "auth.openai.com")
	n.baseURLsIn(l.Env[codexConfig], filepath.Join(dir, "config.toml"))
	return n
}

func geminiNeeds(l *Launch) (n Needs) {
	dir := filepath.Join(geminiHome(l), ".gemini")
	n.Private, n.Write = []string{dir, filepath.Join(dir, "tmp/bin")}, in(dir, "tmp/ oauth_creds.json")
	n.Read, n.Copy = in(dir, ".env GEMINI.md trustedFolders.json agents commands extensions policies skills"), in(dir, "settings.json projects.json google_accounts.json")
	n.Variables = []string{"GEMINI_*", "GOOGLE_*"}
	if l.Env["GOOGLE_GENAI_USE_VERTEXAI"] == "true" {
		n.provider(l.Env["GOOGLE_VERTEX_BASE_URL"], vertexHosts(l.Env["GOOGLE_CLOUD_LOCATION"])...)
	} else {
		n.provider(l.Env["GOOGLE_GEMINI_BASE_URL"], "generativelanguage.googleapis.com", "cloudcode-pa.googleapis.com", "oauth2.googleapis.com")
	}
	n.baseURLsIn("", filepath.Join(dir, ".env"))
	return n
}

// opencodeProviders has, for OpenCode's name of each, the variable with its key and its hosts.
var opencodeProviders = [][]string{
	{"anthropic", "ANTHROPIC_API_KEY", "api.anthropic.com"},
	{"openai", "OPENAI_API_KEY", "api.openai.com", "chatgpt.com", "auth.openai.com"},
	{"google", "GEMINI_API_KEY", "generativelanguage.googleapis.com"},
	{"google", "GOOGLE_GENERATIVE_AI_API_KEY", "generativelanguage.googleapis.com"},
	{"openrouter", "OPENROUTER_API_KEY", "openrouter.ai"},
	{"opencode", "OPENCODE_API_KEY", "opencode.ai"},
	{"deepseek", "DEEPSEEK_API_KEY", "api.deepseek.com"},
	{"groq", "GROQ_API_KEY", "api.groq.com"},
	{"mistral", "MISTRAL_API_KEY", "api.mistral.ai"},
	{"xai", "XAI_API_KEY", "api.x.ai"},
}

func opencodeNeeds(l *Launch) (n Needs) {
	dir := func(variable, usual string) string {
		return filepath.Join(cmp.Or(l.Env[variable], filepath.Join(l.Env["HOME"], usual)), "opencode")
	}
	data, config := dir("XDG_DATA_HOME", ".local/share"), dir("XDG_CONFIG_HOME", ".config")
	// Its sessions are in a database, which needs the whole directory.
	n.Write, n.Private = []string{data + "/"}, append(in(data, "bin snapshot"), config, dir("XDG_STATE_HOME", ".local/state"))
	files := append(in(config, "opencode.json opencode.jsonc config.json"), l.Env["OPENCODE_CONFIG"])
	n.Read = slices.Concat(files, in(config, "AGENTS.md agent agents command commands node_modules plugin plugins skills tool tools"))
	n.Variables, n.Hosts = []string{"OPENCODE_*"}, []string{"models.opencode.ai"} // its list of models
	logins, _ := os.ReadFile(filepath.Join(data, "auth.json"))                    // there may be none
	for _, p := range opencodeProviders {
		if n.Variables = append(n.Variables, p[1]); l.Env[p[1]] != "" || strings.Contains(string(logins), `"`+p[0]+`"`) {
			n.provider(l.Env[strings.ToUpper(p[0])+"_BASE_URL"], p[2:]...)
		}
	}
	n.baseURLsIn(l.Env[opencodeConfig], files...)
	return n
}

func demoNeeds(l *Launch) (n Needs) {
	n.Write = []string{demoSessions(l) + "/"}
	return n
}
