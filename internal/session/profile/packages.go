package profile

// The npm packages that the built-in profiles are tested with. test/e2e/install.sh reads these lines.
const (
	claudePackage   = "@agentclientprotocol/claude-agent-acp@0.101.0"
	opencodePackage = "opencode-ai@1.19.5"
	geminiPackage   = "@google/gemini-cli@0.72.0"
	codexPackage    = "@agentclientprotocol/codex-acp@2.13.0"
)
