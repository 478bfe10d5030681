package profile

import (
	_ "embed"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Demo is the name of the profile that calls no model.
const Demo = "demo"

//go:embed demo.toml
var demoScript string

// demoCommand is the scripted agent. A program that embeds a host is not the trellis command, and needs that on PATH.
func demoCommand() []string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasSuffix(info.Path, "/cmd/trellis") {
		if self, err := os.Executable(); err == nil {
			return []string{self, "fake-agent"}
		}
	}
	return []string{"trellis", "fake-agent"}
}

// DemoSessions is the folder of the data directory in which it keeps a file for each session.
const DemoSessions = "demo-sessions"

func demoSessions(l *Launch) string { return filepath.Join(l.DataDir, DemoSessions) }

func demo(l *Launch, _ *wire.AgentRequest) error {
	script, err := l.file("demo.toml", "sessions = "+settings.Quote(demoSessions(l))+"\n"+demoScript)
	l.Command = append(l.Command, script)
	return err
}
