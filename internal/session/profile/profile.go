// Package profile knows how to start each agent so that it honours a request.
package profile

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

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
	// Needs, if set, comes before Prepare for an agent that is to run in a sandbox. It may change Env.
	Needs func(l *Launch) Needs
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
	// Sandbox is nil for an agent that runs in none. Withheld has the variables that one has cost it.
	Sandbox  *Needs
	Withheld []string

	// Enter, if set, is called with the directory in which the agent is about to start. It may change Env, and returns a line for the transcript.
	Enter func(dir string) string
	// Capabilities are added to those that the client advertises.
	Capabilities map[string]any
	// Logins are for an agent that says it is not logged in. The first that it offers is tried.
	Logins []Login
	// Meta goes with each request that opens a session. Afterwards the first of Modes that the agent has is set.
	Meta  map[string]any
	Modes []string
	// Connects is how long the agent may take to connect to its MCP servers, if it does so before its first prompt.
	// NotConnected is the remedy if it does not, and NotLoggedIn if it has no access to a model.
	Connects                  time.Duration
	NotConnected, NotLoggedIn string
	// These say which of the request's fields the launch has applied. The
	// session applies the others through the protocol, or refuses them.
	Instructions, Model, Tools, MaxTurns, MaxCost, ForkAt bool
	// ReadOnly says that only the sandbox keeps the agent from writing.
	ReadOnly bool
	// ForkKeepsCost says that a fork's reported cost includes its origin's.
	ForkKeepsCost bool
	// ThoughtsInOutput says that its count of output tokens includes those of thoughts.
	ThoughtsInOutput bool
	// ToolsOutliveCancel says that only the end of its process stops a command.
	ToolsOutliveCancel bool
}

// Login has the parameters of ACP's authenticate.
type Login struct {
	Method string         `json:"methodId"`
	Meta   map[string]any `json:"_meta,omitempty"`
	// Effect says what the login leaves behind, if anything.
	Effect string `json:"-"`
}

// connectLimit is generous, since only an agent that will never connect is waited for that long.
const connectLimit = time.Minute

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
		"claude":   {[]string{"claude-agent-acp"}, claudePackage, true, claude, claudeNeeds},
		"opencode": {[]string{"opencode", "acp"}, opencodePackage, true, opencode, opencodeNeeds},
		"gemini":   {[]string{"gemini", "--acp"}, geminiPackage, true, gemini, geminiNeeds},
		"codex":    {[]string{"codex-acp"}, codexPackage, false, codex, codexNeeds},
		Demo:       {demoCommand(), "", false, demo, demoNeeds},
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
