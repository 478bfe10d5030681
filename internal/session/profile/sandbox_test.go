package profile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachProfileKnowsItsProviderAndFollowsABaseURL(t *testing.T) {
	for _, c := range []struct{ profile, env, file, text, hosts string }{
		{profile: "claude", hosts: "api.anthropic.com platform.claude.com"},
		{profile: "claude", env: "ANTHROPIC_BASE_URL=https://Gateway.example/v1", hosts: "gateway.example:443"},
		{profile: "claude", env: "CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1", hosts: "bedrock-runtime.eu-west-1.amazonaws.com bedrock.eu-west-1.amazonaws.com"},
		{
			"claude", "", ".claude/settings.json", "\ufeff{\r\n  \"env\": {\r\n    \"ANTHROPIC_BASE_URL\": \"http://localhost:4000\"\r\n  }\r\n}",
			"api.anthropic.com platform.claude.com localhost:4000",
		},
		{
			"codex", "OPENAI_BASE_URL=http://127.0.0.1:9000/v1", ".codex/config.toml", "# base_url = 'https://old.example'\n[model_providers.own]\nbase_url = 'https://own.example/v1'\n",
			"127.0.0.1:9000 own.example:443",
		},
		{profile: "gemini", env: "GOOGLE_GEMINI_BASE_URL=https://g.example", hosts: "g.example:443"},
		{"opencode", "GROQ_API_KEY=k", ".local/share/opencode/auth.json", `{"xai": {}}`, "models.opencode.ai api.groq.com api.x.ai"},
		{
			profile: "opencode", env: `OPENCODE_CONFIG_CONTENT={"provider":{"a":{"options":{"baseURL":"https://a.example"}},"b":{"options":{"baseURL":"https://b.example"}}}}`,
			hosts: "models.opencode.ai a.example:443 b.example:443",
		},
	} {
		l := &Launch{Env: map[string]string{"HOME": t.TempDir()}}
		for entry := range strings.FieldsSeq(c.env) {
			name, value, _ := strings.Cut(entry, "=")
			l.Env[name] = value
		}
		if path := filepath.Join(l.Env["HOME"], c.file); c.file != "" {
			require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
			require.NoError(t, os.WriteFile(path, []byte(c.text), 0o600))
		}
		p, _ := Find(c.profile)
		require.Equal(t, strings.Fields(c.hosts), p.Needs(l).Hosts, c.profile+" "+c.env)
	}
}
