package profile

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const geminiTrustVariable = "GEMINI_CLI_TRUST_WORKSPACE"

func geminiHome(l *Launch) string { return cmp.Or(l.Env["GEMINI_CLI_HOME"], l.Env["HOME"]) }

// geminiLogins returns the login that the environment names, which Gemini's ACP mode, unlike its others, does not look for.
// It returns none for a user who has chosen one, whose credentials Gemini would delete.
func geminiLogins(l *Launch) []Login {
	settings := filepath.Join(geminiHome(l), ".gemini/settings.json")
	text, err := os.ReadFile(settings)
	if bytes.Contains(text, []byte("selectedType")) || (err != nil && !errors.Is(err, fs.ErrNotExist)) {
		return nil
	}
	login := Login{Method: "gemini-api-key", Effect: "Gemini saves that choice, though no key, in " + settings}
	if l.Env["GOOGLE_GENAI_USE_VERTEXAI"] == "true" {
		login.Method = "vertex-ai"
	} else if l.Env["GEMINI_API_KEY"] == "" {
		return nil
	}
	return []Login{login}
}

// geminiTrust has Gemini trust dir, as it must to start any MCP server, if that loads no settings and overrules nobody.
func geminiTrust(l *Launch, dir string) string {
	home := geminiHome(l)
	rules, _ := os.ReadFile(cmp.Or(l.Env["GEMINI_CLI_TRUSTED_FOLDERS_PATH"], filepath.Join(home, ".gemini/trustedFolders.json"))) // most have none
	var why string
	switch found := geminiSettings(dir, home); {
	case l.Env[geminiTrustVariable] != "":
		why = geminiTrustVariable + " is " + l.Env[geminiTrustVariable]
	case found != "":
		why = "that would load " + found
	case bytes.Contains(rules, []byte("DO_NOT_TRUST")):
		why = "you have told it not to trust some folders"
	default:
		l.Env[geminiTrustVariable] = "true"
		return "Gemini trusts " + dir + " for this session, as it holds no settings of Gemini's"
	}
	l.Connects = 15 * time.Second
	l.NotConnected = "Gemini starts no MCP server in a folder that it does not trust, and Trellis has not told it to trust " + dir + ", since " + why +
		`; trust the folder in gemini, or add env = { ` + geminiTrustVariable + ` = "true" } to the agent's table in trellis.toml`
	return ""
}

// geminiSettings returns a file or folder from which Gemini would take settings, hooks or variables if it trusted dir.
func geminiSettings(dir, home string) string {
	for names := []string{".gemini", ".agents", ".env"}; dir != home; names = []string{".gemini/.env", ".env"} {
		for _, name := range names {
			if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
				return filepath.Join(dir, name)
			}
		}
		if dir == filepath.Dir(dir) {
			break
		}
		dir = filepath.Dir(dir)
	}
	return ""
}
