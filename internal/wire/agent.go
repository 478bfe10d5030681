package wire

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"
)

// AgentRequest is all that a body asks of one agent session. Package
// graph/agent documents the fields.
type AgentRequest struct {
	Name   string `json:"name,omitempty"`
	Prompt string `json:"prompt"`
	// Schema, when set, is the JSON Schema of the value that the agent must submit.
	Schema json.RawMessage `json:"schema,omitempty"`
	// Shape, if set, is the schema.Shape of the type that reads the value.
	Shape json.RawMessage `json:"shape,omitempty"`

	Profile      string `json:"profile,omitempty"`
	Instructions string `json:"instructions,omitempty"`
	Model        string `json:"model,omitempty"`
	// Tools is nil for every tool, and empty for none.
	Tools       []AgentTool       `json:"tools,omitzero"`
	Permissions Permissions       `json:"permissions,omitempty"`
	CanAsk      bool              `json:"can_ask,omitempty"`
	MaxTurns    int               `json:"max_turns,omitempty"`
	MaxCostUSD  float64           `json:"max_cost_usd,omitempty"`
	Timeout     time.Duration     `json:"timeout,omitempty"`
	IdleTimeout time.Duration     `json:"idle_timeout,omitempty"`
	Isolate     bool              `json:"isolate,omitempty"`
	Env         map[string]string `json:"env,omitempty"`
	MCPServers  []MCPServer       `json:"mcp_servers,omitempty"`
	Secrets     []string          `json:"secrets,omitempty"`
	HandoffAt   float64           `json:"handoff_at,omitempty"`
	Fallback    []string          `json:"fallback,omitempty"`
	Sandbox     bool              `json:"sandbox,omitempty"`
	// Command lets the agent take the prompt for one of its own commands.
	Command bool `json:"command,omitempty"`

	// Resume and Fork are session ids; at most one is set. ForkAt is the last message that a fork keeps.
	Resume string `json:"resume,omitempty"`
	Fork   string `json:"fork,omitempty"`
	ForkAt string `json:"fork_at,omitempty"`
	Dir    string `json:"dir,omitempty"`
	// From is the branch or commit from which an isolated session's worktree starts; HEAD if empty.
	From string `json:"from,omitempty"`
	// Within limits each wait for a person; zero is no limit.
	Within time.Duration `json:"within,omitempty"`
}

// newerHost is a variable that no environment can hold. A host that would ignore a field refuses a request that has it, and quotes it.
const newerHost = "Secrets, HandoffAt, Fallback, Sandbox = these need a newer host; upgrade Trellis"

type plainRequest AgentRequest

// MarshalJSON adds newerHost to a request that needs one.
func (r AgentRequest) MarshalJSON() ([]byte, error) {
	if len(r.Secrets)+len(r.Fallback) > 0 || r.HandoffAt != 0 || r.Sandbox {
		env := map[string]string{newerHost: ""}
		maps.Copy(env, r.Env)
		r.Env = env
	}
	return json.Marshal(plainRequest(r))
}

// UnmarshalJSON reverses MarshalJSON.
func (r *AgentRequest) UnmarshalJSON(raw []byte) error {
	err := json.Unmarshal(raw, (*plainRequest)(r))
	delete(r.Env, newerHost)
	return err
}

var serverName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// Check reports the first thing about r that no agent could make sense of.
func (r *AgentRequest) Check() error {
	switch {
	case strings.TrimSpace(r.Prompt) == "":
		return errors.New("the prompt is empty")
	case r.Resume != "" && r.Fork != "":
		return errors.New("a session is either resumed or forked, not both")
	case r.Resume != "" && r.From != "":
		return errors.New("a resumed session goes on in its own worktree, so it takes no From; use Fork")
	case r.MaxTurns < 0 || r.MaxCostUSD < 0 || r.Timeout < 0 || r.IdleTimeout < 0:
		return errors.New("none of MaxTurns, MaxCostUSD, Timeout and IdleTimeout can be negative")
	case !(r.HandoffAt >= 0 && r.HandoffAt < 1):
		return fmt.Errorf("HandoffAt is %g; it is a share of the context, above 0 and below 1, such as 0.75", r.HandoffAt)
	case slices.Contains(r.Fallback, ""):
		return errors.New("a profile in Fallback has no name")
	case !slices.Contains([]Permissions{PermitAsk, PermitAllow, PermitDeny, PermitReadOnly}, r.Permissions):
		return errors.New("permissions must be Ask, Allow, Deny or ReadOnly")
	}
	families := []AgentTool{ToolRead, ToolSearch, ToolEdit, ToolShell, ToolWeb, ToolDelegate}
	for _, tool := range r.Tools {
		if !slices.Contains(families, tool) {
			return fmt.Errorf("there is no tool %q; choose from %v", tool, families)
		}
	}
	for name, value := range r.Env {
		if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
			return fmt.Errorf("the variable %q cannot be put in an environment", name)
		}
	}
	taken := map[string]bool{"trellis": true}
	for _, s := range r.MCPServers {
		switch {
		case !serverName.MatchString(s.Name):
			return fmt.Errorf("the MCP server %q needs a name of letters, digits, '-' and '_'", s.Name)
		case taken[s.Name]:
			return fmt.Errorf("there is already an MCP server called %s", s.Name)
		case (len(s.Command) == 0) == (s.URL == ""):
			return fmt.Errorf("the MCP server %s needs either a Command or a URL", s.Name)
		}
		taken[s.Name] = true
	}
	return nil
}

// AgentTool is a family of an agent's own tools.
type AgentTool string

// The families of tools.
const (
	ToolRead     AgentTool = "read"
	ToolSearch   AgentTool = "search"
	ToolEdit     AgentTool = "edit"
	ToolShell    AgentTool = "shell"
	ToolWeb      AgentTool = "web"
	ToolDelegate AgentTool = "delegate"
)

// Permissions says who answers an agent's permission requests.
type Permissions string

// The policies for permission requests.
const (
	PermitAsk   Permissions = ""
	PermitAllow Permissions = "allow"
	PermitDeny  Permissions = "deny"
	// PermitReadOnly also narrows Tools, for an agent that can be restricted.
	PermitReadOnly Permissions = "read_only"
)

// MCPServer is a tool server for an agent: a command, or else a URL.
type MCPServer struct {
	Name    string            `json:"name"`
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// AgentResult is the end of a session. A figure that the agent did not report is nil.
type AgentResult struct {
	OK        bool   `json:"ok"`
	Text      string `json:"text,omitempty"`
	SessionID string `json:"session_id,omitempty"`
	// MessageID names the agent's last message.
	MessageID string `json:"message_id,omitempty"`
	// Value is what the agent submitted. It fits the request's Schema.
	Value      json.RawMessage `json:"value,omitempty"`
	StopReason StopReason      `json:"stop_reason,omitempty"`
	Error      string          `json:"error,omitempty"`

	Attempts  int           `json:"attempts,omitempty"`
	Turns     int           `json:"turns,omitempty"`
	Usage     *Usage        `json:"usage,omitempty"`
	CostUSD   *float64      `json:"cost_usd,omitempty"`
	Denied    []string      `json:"denied,omitempty"`
	Questions []Exchange    `json:"questions,omitempty"`
	Duration  time.Duration `json:"duration_ns,omitempty"`
	Dir       string        `json:"dir,omitempty"`
	Branch    string        `json:"branch,omitempty"`
	Commit    string        `json:"commit,omitempty"`
	Context   Context       `json:"context,omitzero"`
	Profile   string        `json:"profile,omitempty"`
	Retired   []string      `json:"retired,omitempty"`
}

// Exchange is a question that an agent put to a person, and what came of it.
type Exchange struct {
	Question string `json:"question"`
	Answer   string `json:"answer,omitempty"`
	Answered bool   `json:"answered"`
}

// StopReason says why a session ended.
type StopReason string

// The reasons for which a session ends.
const (
	StopEndTurn     StopReason = "end_turn"
	StopRefusal     StopReason = "refusal"
	StopMaxTokens   StopReason = "max_tokens"
	StopMaxTurns    StopReason = "max_turns"
	StopMaxCost     StopReason = "max_cost"
	StopTimeout     StopReason = "timeout"
	StopIdle        StopReason = "idle"
	StopCancelled   StopReason = "cancelled"
	StopNoValue     StopReason = "no_value"
	StopNoSession   StopReason = "no_session"
	StopSetup       StopReason = "setup"
	StopUnavailable StopReason = "unavailable"
	StopError       StopReason = "error"
)

// Final reports whether doing the work again would only meet the same end.
func (r StopReason) Final() bool {
	switch r {
	case StopRefusal, StopMaxTokens, StopMaxTurns, StopMaxCost, StopNoSession, StopSetup:
		return true
	default:
		return false
	}
}
