//go:build e2e

package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/wire"
)

func TestAPromptIsText(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		prompt := map[string]string{"claude": "/login", "opencode": "/init", "gemini": "/memory", "codex": "/logout"}[r.name] + " is the route that returns 500"
		res := r.call(done, wire.AgentRequest{Prompt: prompt, Permissions: wire.PermitAllow}, say("Mended."))
		require.Equal(t, "Mended.", res.Text)
		require.True(t, strings.Contains(r.api.last(), prompt))

		// A session that may write has left the user's settings and login as they were.
		for _, name := range []string{".codex/config.toml", ".codex/auth.json", ".gemini/settings.json", ".gemini/trustedFolders.json", ".claude/settings.json"} {
			require.NoFileExists(t, filepath.Join(r.home, name))
		}
	})
}

func TestAReplyThatFailsIsNoSuccess(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		refuse := func(code, message string) {
			r.api.refuse(&refusal{status: http.StatusBadRequest, body: object{"type": "error", "error": object{"type": "invalid_request_error", "code": code, "message": message}}})
		}
		reason, moves := wire.StopRefusal, []move(nil)
		switch r.name {
		case "claude":
			reason = wire.StopMaxTokens
			refuse("", "prompt is too long: 250000 tokens > 200000 maximum")
		case "codex":
			refuse("invalid_prompt", "Invalid prompt: your prompt was flagged as potentially violating our usage policy.")
		case "opencode":
			moves = []move{{finish: "max_tokens"}}
		case "gemini":
			r.api.otherwise(func(string) move { return move{finish: "SAFETY"} })
		}
		res := r.call(reason, wire.AgentRequest{Prompt: "Hello."}, moves...)
		require.Equal(t, []any{1, ""}, []any{res.Attempts, res.Text})
	})
}

func TestGeminiInAFolderWithSettings(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		if r.name != "gemini" {
			t.Skip("only Gemini asks whether it trusts a folder")
		}
		save(t, r.path(".gemini/settings.json"), "{}")
		res := r.call(wire.StopSetup, wire.AgentRequest{Prompt: "Count.", Schema: json.RawMessage(`{"type":"integer"}`)})
		require.Contains(t, res.Error, `GEMINI_CLI_TRUST_WORKSPACE = "true"`)
		require.Empty(t, r.api.seen())

		delete(r.profile.Env, "GEMINI_API_KEY")
		r.profile.Env["GOOGLE_VERTEX_BASE_URL"] = r.profile.Env["GOOGLE_GEMINI_BASE_URL"]
		delete(r.profile.Env, "GOOGLE_GEMINI_BASE_URL")
		r.profile.Env["GOOGLE_GENAI_USE_VERTEXAI"], r.profile.Env["GOOGLE_API_KEY"] = "true", "dummy"
		require.Equal(t, "From Vertex.", r.call(done, wire.AgentRequest{Prompt: "Hello."}, say("From Vertex.")).Text)
	})
}

func TestProbe(t *testing.T) {
	each(t, func(t *testing.T, r *rig) {
		path, version, err := r.runner.Probe(t.Context(), r.name, r.workspace)
		require.NoError(t, err)
		require.Regexp(t, `\d+\.\d+`, version)
		require.Equal(t, r.profile.Command[0], path)
		require.Empty(t, r.api.seen())
		if r.name == "opencode" { // which has models that need no login
			return
		}
		require.NoError(t, os.RemoveAll(r.home))
		require.NoError(t, os.Mkdir(r.home, 0o700))
		for name := range r.profile.Env {
			if strings.HasSuffix(name, "_API_KEY") || strings.HasSuffix(name, "_BASE_URL") {
				delete(r.profile.Env, name)
			}
		}
		_, _, err = r.runner.Probe(t.Context(), r.name, r.workspace)
		require.ErrorContains(t, err, "_API_KEY, or ")
	})
}
