package view

import (
	"encoding/json"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Workflow is a registered workflow.
type Workflow struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	Start   string `json:"start"`
	Nodes   []Node `json:"nodes"`
	// InputSchema is null when the start node takes no payload.
	InputSchema json.RawMessage `json:"input_schema"`
	Pool        string          `json:"pool"`
	// Target is empty for a workflow that is compiled into its host.
	Target string `json:"target"`
	// Remote says that only other hosts serve the workflow, so that this one cannot replace or remove it.
	Remote   bool      `json:"remote,omitempty"`
	Webhooks []Webhook `json:"webhooks,omitempty"`
	// ReloadError says why watch mode could not load the files as they are now. Version still serves.
	ReloadError string `json:"reload_error,omitempty"`
}

// Node is a node of a workflow.
type Node struct {
	Name       string   `json:"name"`
	Edges      []string `json:"edges"`
	Join       bool     `json:"join,omitempty"`
	Tolerate   bool     `json:"tolerate,omitempty"`
	MayFanOut  bool     `json:"may_fan_out,omitempty"`
	Retries    int      `json:"retries"`
	TimeoutMS  int64    `json:"timeout_ms,omitempty"`
	Priority   *int     `json:"priority,omitempty"`
	First      int      `json:"first,omitempty"`
	DeadlineMS int64    `json:"deadline_ms,omitempty"`
	Limit      int      `json:"limit,omitempty"`
	Finally    bool     `json:"finally,omitempty"`
	Quick      bool     `json:"quick,omitempty"`
	// The rest comes from the node's code, and is empty if no host serves the workflow.
	Label       string `json:"label,omitempty"`
	Description string `json:"description,omitempty"`
	File        string `json:"file,omitempty"`
	Line        int    `json:"line,omitempty"`
}

// NewWorkflow presents a checked workflow.
func NewWorkflow(d *wire.Description, target, pool string, remote bool) Workflow {
	w := Workflow{
		Name: d.Graph.Name, Version: d.Graph.Version, Start: d.Graph.Start,
		InputSchema: d.InputSchema, Pool: pool, Target: target, Remote: remote,
	}
	for _, n := range d.Graph.Nodes {
		w.Nodes = append(w.Nodes, NewNode(n, d.Docs[n.Name]))
	}
	if d.Plugin != nil {
		for _, h := range d.Plugin.Webhooks {
			w.Webhooks = append(w.Webhooks, newWebhook(w.Name, h))
		}
	}
	return w
}

// NewNode presents a node.
func NewNode(n wire.Node, doc wire.NodeDoc) Node {
	return Node{
		Name: n.Name, Edges: append([]string{}, n.Edges...), Join: n.Join, Tolerate: n.Tolerate, MayFanOut: n.MayFanOut,
		Retries: n.Retries, TimeoutMS: n.Timeout.Milliseconds(), Priority: n.Priority,
		First: n.First, DeadlineMS: n.Deadline.Milliseconds(), Limit: n.Limit, Finally: n.Finally, Quick: n.Batchable(),
		Label: doc.Label, Description: doc.Description, File: doc.File, Line: doc.Line,
	}
}

// WorkflowList holds every registered workflow, by name.
type WorkflowList struct {
	Workflows []Workflow `json:"workflows"`
	// LoadErrors holds the files under ./flows that this host's watch mode could not add.
	LoadErrors []LoadError `json:"load_errors,omitempty"`
}

// LoadError says why a file's workflow is not served.
type LoadError struct {
	Path  string `json:"path"`
	Error string `json:"error"`
}

// Registration asks for a workflow to be added or replaced.
type Registration struct {
	// Target may be left out of a replacement, which then loads the same target again.
	Target string `json:"target,omitempty"`
	// Pool is nil to keep a replaced workflow's pool, and empty for none.
	Pool    *string `json:"pool,omitempty"`
	Persist bool    `json:"persist,omitempty"`
}

// Removed reports a workflow's removal.
type Removed struct {
	// TaskIDs are the tasks whose attempts were interrupted. RunIDs holds the run of each, at the same index.
	TaskIDs []string `json:"task_ids"`
	RunIDs  []string `json:"run_ids"`
	// ReturnsFrom is the file under ./flows, if any, from which the host's next start adds the workflow again.
	ReturnsFrom string `json:"returns_from,omitempty"`
}

// Source is a workflow's code.
type Source struct {
	Files []SourceFile `json:"files"`
}

// SourceFile is one file of a Source.
type SourceFile struct {
	Path string `json:"path"`
	Text string `json:"text"`
}
