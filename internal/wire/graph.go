package wire

import (
	"encoding/json"
	"time"
)

// Graph is a checked workflow without its code: all that routing needs.
type Graph struct {
	Name string `json:"name"`
	// Version changes whenever the workflow's shape or code does.
	Version string `json:"version"`
	Start   string `json:"start"`
	Nodes   []Node `json:"nodes"`
}

// Node is one node of a Graph.
type Node struct {
	Name     string        `json:"name"`
	Edges    []string      `json:"edges,omitempty"`
	Join     bool          `json:"join,omitempty"`
	Tolerate bool          `json:"tolerate,omitempty"`
	Retries  int           `json:"retries"`
	Timeout  time.Duration `json:"timeout,omitempty"`
	Priority *int          `json:"priority,omitempty"`
	// MayFanOut says that the body's return type can hold a fan-out; FansOut, that it is one.
	MayFanOut bool `json:"may_fan_out,omitempty"`
	FansOut   bool `json:"fans_out,omitempty"`

	// First and Deadline let a join run before all its branches have arrived.
	First    int           `json:"first,omitempty"`
	Deadline time.Duration `json:"deadline,omitempty"`
	// Limit bounds the node's tasks that are under way in one run.
	Limit int `json:"limit,omitempty"`
	// Finally marks the node that runs when the run is about to end.
	Finally bool `json:"finally,omitempty"`
	// Checkpoint has the workspace's files recorded before and after the body.
	Checkpoint bool `json:"checkpoint,omitempty"`
	// Quick says that the body is short and safe to repeat.
	Quick bool `json:"quick,omitempty"`
}

// Batchable reports whether the node's tasks may be run and recorded together with others.
func (n *Node) Batchable() bool {
	return n.Quick && n.Limit == 0 && !n.Early() && !n.Finally && !n.Checkpoint
}

// Early reports whether the node is a join that may run before all its branches have arrived.
func (n *Node) Early() bool { return n.Join && (n.First > 0 || n.Deadline > 0) }

// Ending is the payload of a Finally node.
type Ending struct {
	Status  string `json:"status"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
	Node    string `json:"node,omitempty"`
}

// Node returns the named node, or nil.
func (g *Graph) Node(name string) *Node {
	for i := range g.Nodes {
		if g.Nodes[i].Name == name {
			return &g.Nodes[i]
		}
	}
	return nil
}

// Description is a Graph with what people read about it. Runs do not store it.
type Description struct {
	Graph Graph `json:"graph"`
	// Docs is keyed by node name.
	Docs map[string]NodeDoc `json:"docs"`
	// InputSchema is the JSON Schema of the start node's payload; nil when it takes none.
	InputSchema json.RawMessage `json:"input_schema,omitempty"`
	// Payloads holds the schema.Shape of each node that takes a payload. A program of the first release has none.
	Payloads map[string]json.RawMessage `json:"payloads,omitempty"`
	// Plugin is nil for a workflow that declares none.
	Plugin *Plugin `json:"plugin,omitempty"`
}

// NodeDoc presents a node.
type NodeDoc struct {
	Label       string `json:"label,omitempty"`
	Description string `json:"description,omitempty"`
	File        string `json:"file,omitempty"`
	Line        int    `json:"line,omitempty"`
}
