// Package profile knows how to start each agent so that it honours a request.
package profile

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/wire"
)

// ToolServer is the name of the MCP server through which Trellis offers its own tools.
const ToolServer = "trellis"

// Profile is one kind of agent.
type Profile struct {
	Command []string
	// Package is the npm package that provides Command, if one does.
	Package string
	// Restricts says that Prepare honours Tools.
	Restricts bool
	// Prepare turns a request into a launch, or refuses the fields that the agent cannot honour.
	Prepare func(l *Launch, req *wire.AgentRequest) error
}

// Launch is how an agent is started and its session opened. The caller fills
// in the first group of fields, and Prepare adds to them and sets the rest.
type Launch struct {
	Command []string
	Env     map[string]string
	// Scratch is a directory for files that the agent needs while it lives.
	Scratch string
	// DataDir is the host's.
	DataDir string

	// Meta goes with each request that opens a session, and Mode is set afterwards.
	Meta map[string]any
	Mode string
	// These say which of the request's fields the launch has applied. The
	// session applies the others through the protocol, or refuses them.
	Instructions, Model, Tools, MaxTurns, MaxCost, ForkAt bool
	// ForkKeepsCost says that a fork's reported cost includes its origin's.
	ForkKeepsCost bool
}

// Names lists the built-in profiles.
func Names() []string { return slices.Sorted(maps.Keys(builtIn())) }

// Find returns a built-in profile, or else one that relies on the protocol alone.
func Find(name string) (p Profile, ok bool) {
	if p, ok = builtIn()[name]; !ok {
		p.Prepare = func(*Launch, *wire.AgentRequest) error { return nil }
	}
	return p, ok
}

func builtIn() map[string]Profile {
	return map[string]Profile{
		"claude":   {[]string{"claude-agent-acp"}, claudePackage, true, claude},
		"opencode": {[]string{"opencode", "acp"}, opencodePackage, true, opencode},
		"gemini":   {[]string{"gemini", "--acp"}, geminiPackage, true, gemini},
		"codex":    {[]string{"codex-acp"}, codexPackage, false, codex},
		Demo:       {demoCommand(), "", false, demo},
	}
}

// Refuse is the error for a field of a spec that an agent cannot honour.
func Refuse(field, why string) error {
	return fmt.Errorf("%s is not supported: %s; leave it out or choose another agent", field, why)
}

// file saves text for the agent to read, and returns its path.
func (l *Launch) file(name, text string) (string, error) {
	path := filepath.Join(l.Scratch, name)
	return path, os.WriteFile(path, []byte(text), 0o600)
}

// named spells families of tools in an agent's own names. The result is never nil.
func named(tools []wire.AgentTool, names map[wire.AgentTool]string) []string {
	all := []string{}
	for _, tool := range tools {
		all = append(all, strings.Fields(names[tool])...)
	}
	return all
}
