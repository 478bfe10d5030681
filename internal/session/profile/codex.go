package profile

import (
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/wire"
)

func codex(l *Launch, req *wire.AgentRequest) error {
	switch {
	case req.Tools != nil:
		return Refuse("Tools", "Codex does all its work through a shell (Permissions: ReadOnly keeps that read-only)")
	case req.MaxCostUSD > 0:
		return Refuse("MaxCostUSD", "Codex reports no cost")
	}
	if req.Instructions != "" {
		l.Command = append(l.Command, "-c", "developer_instructions="+settings.Quote(req.Instructions))
	}
	l.Mode = "read-only"
	if req.Permissions == wire.PermitAllow {
		l.Mode = "auto"
	}
	l.Instructions = true
	return nil
}
