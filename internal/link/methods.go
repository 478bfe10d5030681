package link

import (
	"encoding/json"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Version rises when a host can no longer work with older programs. A new method or optional field leaves it alone.
const Version = 1

// Rebuild is the remedy for a program that speaks another version.
const Rebuild = "rebuild the flow program with this version of Trellis (trellis build); " +
	"if your project has a copy of Trellis from trellis init, run trellis init --upgrade first"

// HostEnv is the variable in which a host gives a program its own process id.
const HostEnv = "_TRELLIS_HOST_PID"

// The files that a program inherits.
const (
	FromHostFD = 3 + iota
	ToHostFD
)

// The methods of a program. Hello comes first, and once.
const (
	Hello      Method[Greeting, Welcome]       = "hello"
	CheckInput Method[Input, string]           = "check_input"
	Step       Method[wire.Step, wire.Outcome] = "step"
	Release    Method[string, struct{}]        = "release"
	// CheckPayload is for a program whose Description has Payloads.
	CheckPayload Method[wire.Delivery, string] = "check_payload"
	// Plugin is for a program whose Description has one.
	Plugin Method[wire.PluginCall, wire.PluginReply] = "plugin"
)

// The methods of a host.
const (
	Log  Method[LogLine, struct{}]          = "log"
	Load Method[Reference, json.RawMessage] = "load"
	// Secret gives bytes, which JSON leaves as they are.
	Secret Method[string, []byte] = "secret"
	// Query is answered during a call of Plugin.
	Query Method[wire.PluginQuery, wire.PluginAnswer] = "query"
)

// Greeting chooses the workflow that a program is to serve.
type Greeting struct {
	Version int `json:"version"`
	// Attr is empty for the program's only workflow.
	Attr string `json:"attr,omitempty"`
}

// Welcome answers a Greeting with a Description or a Refusal; with neither if the versions differ.
type Welcome struct {
	Version     int               `json:"version"`
	Attr        string            `json:"attr,omitempty"`
	Description *wire.Description `json:"description,omitempty"`
	Refusal     *Refusal          `json:"refusal,omitempty"`
}

// Stage says how far the loading of a workflow got.
type Stage string

// The stages of a load, in order.
const (
	StageTarget    Stage = "target"    // the target is malformed
	StageImport    Stage = "import"    // it is not found, does not compile, or dies or hangs at start
	StageAttribute Stage = "attribute" // it has no such workflow
	StageFinalize  Stage = "finalize"  // the workflow's graph has defects
	StagePlugins   Stage = "plugins"   // its plugin declarations have
	StageRegister  Stage = "register"  // its name is not free
)

// Refusal says why a program has no workflow to serve.
type Refusal struct {
	Stage  Stage  `json:"stage"`
	Detail string `json:"detail"`
	// Choices lists the program's workflows when the greeting named none.
	Choices []string `json:"choices,omitempty"`
	// Empty says that the program has no workflow at all.
	Empty bool `json:"empty,omitempty"`
}

func (r *Refusal) Error() string { return r.Detail }

// Input is a run's input. Its Value is nil for none, which differs from JSON null.
type Input struct {
	Value json.RawMessage `json:"value,omitempty"`
}

// LogLine is a line for a run's work log.
type LogLine struct {
	Run   string        `json:"run"`
	Entry wire.LogEntry `json:"entry"`
}

// Reference is a stored value of a run.
type Reference struct {
	Run   string     `json:"run"`
	Value wire.Value `json:"value"`
}
