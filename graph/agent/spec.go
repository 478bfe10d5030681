// Package agent runs coding agents from a node's body.
//
// A call parks the body while the host drives the agent over the Agent Client
// Protocol. A session that is interrupted goes on where it was, and one that
// has finished is not paid for again when the body's process is lost.
package agent

import (
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Spec describes an agent. The zero Spec is the host's default agent with all
// its tools. A session that could not honour a field fails before its first
// prompt, and names the field.
type Spec struct {
	// Name is what transcripts, the manifest and Temporal's history call the agent.
	Name string
	// Profile is "claude", "opencode", "gemini", "codex" or the name of an
	// [agents.NAME] table in trellis.toml. It defaults to the host's default_agent.
	Profile string
	// Instructions add to the agent's own system prompt. An agent that has no
	// way to take them there gets them ahead of the prompt.
	Instructions string
	// Model is a name that the agent knows. By default the agent chooses.
	Model string
	// Tools limits the agent's own tools. Nil is all of them, and an empty slice
	// none. Those of Trellis and of MCPServers are always there.
	Tools       []Tool
	Permissions Permissions
	// CanAsk lets the agent put questions to a person. No process is held while one waits.
	CanAsk bool

	// MaxTurns limits the model's replies in one call, and MaxCostUSD what the
	// call spends, which its last reply can overshoot. Zero is no limit.
	MaxTurns   int
	MaxCostUSD float64
	// Timeout limits the time that the agent's processes live, waits for
	// permissions included. Zero means three hours.
	Timeout time.Duration
	// IdleTimeout limits the agent's silence, except while it waits for a
	// permission. Zero means thirty minutes.
	IdleTimeout time.Duration

	// HandoffAt is a share of the model's context, such as 0.75. A session that passes it writes
	// a note, and a new one goes on from the prompt and the note, eight times at most. Zero is never.
	HandoffAt float64
	// Fallback names the profiles that take the work over, in order and with their own default models,
	// at a usage limit or after five minutes of an outage. The call fails at once if one cannot honour the spec.
	Fallback []string

	// Isolate gives the session a git worktree and a branch of its own, from
	// HEAD. When it ends well, all that it changed is committed there. See [Merge].
	Isolate bool
	// Sandbox confines the agent, and all that it starts, to its directory, its own branch and its provider, and to
	// what the host's [sandbox] table adds. Where no sandbox can be made the call fails. The host may confine every agent.
	Sandbox bool
	// Env is added to the agent's environment.
	Env        map[string]string
	MCPServers []MCPServer
	// Secrets names those of the host's [secrets] table that the agent gets, each as a variable of that name.
	Secrets []string
}

// Tool is a family of an agent's own tools.
type Tool string

// The families of tools.
const (
	Read     Tool = "read"     // read files
	Search   Tool = "search"   // find files, and text in them
	Edit     Tool = "edit"     // create and change files
	Shell    Tool = "shell"    // run commands, which can do all that the others can
	Web      Tool = "web"      // fetch pages and search the web
	Delegate Tool = "delegate" // start sub-agents
)

// Permissions says who answers when an agent asks whether it may use a tool.
// It is advisory: the agent decides what it asks about.
type Permissions int

// The ways to answer.
const (
	Ask   Permissions = iota // a person decides, in the same inbox as graph.Ask
	Allow                    // every request is allowed
	Deny                     // every request is denied
	// ReadOnly is for an agent that is to look and change nothing, whichever agent it is. One that can
	// be limited to Tools has only Read and Search. Any other is denied all but reading and searching.
	ReadOnly
)

// MCPServer is a tool server for the agent. It has either a Command or a URL.
type MCPServer struct {
	// Name consists of letters, digits, '-' and '_'.
	Name    string
	Command []string
	// Env is added to the environment of Command.
	Env map[string]string
	URL string
	// Headers are sent to URL.
	Headers map[string]string
}

func (s Spec) request(prompt string) wire.AgentRequest {
	req := wire.AgentRequest{
		Name: s.Name, Prompt: prompt, Profile: s.Profile, Instructions: s.Instructions, Model: s.Model,
		CanAsk: s.CanAsk, MaxTurns: s.MaxTurns, MaxCostUSD: s.MaxCostUSD, Timeout: s.Timeout,
		IdleTimeout: s.IdleTimeout, Isolate: s.Isolate, Env: s.Env, Secrets: s.Secrets,
		HandoffAt: s.HandoffAt, Fallback: s.Fallback, Sandbox: s.Sandbox,
	}
	if s.Tools != nil {
		req.Tools = make([]wire.AgentTool, len(s.Tools))
		for i, tool := range s.Tools {
			req.Tools[i] = wire.AgentTool(tool)
		}
	}
	for _, server := range s.MCPServers {
		req.MCPServers = append(req.MCPServers, wire.MCPServer(server))
	}
	switch s.Permissions {
	case Ask:
	case Allow:
		req.Permissions = wire.PermitAllow
	case Deny:
		req.Permissions = wire.PermitDeny
	case ReadOnly:
		req.Permissions = wire.PermitReadOnly
	default:
		req.Permissions = "unknown"
	}
	return req
}
