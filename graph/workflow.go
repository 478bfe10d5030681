package graph

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Workflow is a graph of nodes, made by [New]. It does not change, and may be shared.
type Workflow flow.Definition

// Part is a piece of a workflow: a [Node], an [Invalid], or a declaration from package plugin.
type Part flow.Part

// New builds a workflow. Its name is an identifier: letters, digits and
// underscores, not starting with a digit. New never panics; [Workflow.Check] reports what is wrong.
func New(name string, parts ...Part) *Workflow {
	c := checker{name: name, pos: callerPosition()}
	spec := flow.Spec{Description: wire.Description{Graph: wire.Graph{Name: name}}}
	for _, p := range parts {
		switch v := flow.Part(p).Value().(type) {
		case nil:
			c.report(c.pos, "", "a part is empty; make one with graph.Node")
		case node:
			c.nodes = append(c.nodes, &v)
		case Defect:
			c.defects = append(c.defects, v)
		default:
			spec.Extras = append(spec.Extras, v)
		}
	}
	if c.check(); len(c.defects) > 0 {
		spec.Err = &Error{Workflow: name, Defects: c.defects}
	} else {
		compile(&spec, c.nodes)
	}
	return (*Workflow)(flow.Define(spec))
}

// Name returns the workflow's name.
func (w *Workflow) Name() string { return (*flow.Definition)(w).Spec().Description.Graph.Name }

// Check returns nil, or an [*Error] that lists every defect of the workflow. Registration calls it.
func (w *Workflow) Check() error { return (*flow.Definition)(w).Spec().Err }

// Invalid is a part that makes [Workflow.Check] fail with a message. It lets code that
// builds a workflow from a description report the mistakes in that description.
func Invalid(message string) Part {
	at := callerPosition()
	return Part(flow.NewPart(Defect{File: at.file, Line: at.line, Message: message}))
}

// compile fills in the spec of a workflow that has no defects.
func compile(spec *flow.Spec, nodes []*node) {
	d := &spec.Description
	d.Docs, spec.Bodies = map[string]wire.NodeDoc{}, map[string]flow.Body{}
	d.Payloads, spec.PayloadChecks = map[string]json.RawMessage{}, map[string]func(wire.Payload) error{}
	start := nodes[slices.IndexFunc(nodes, func(n *node) bool { return n.start })]
	for _, n := range nodes {
		n.inputType = start.payload
		n.markLooseTargets()
		if n.payload != nil {
			d.Payloads[n.name] = schema.ShapeOf(n.payload).JSON()
		}
		d.Graph.Nodes = append(d.Graph.Nodes, n.describe())
		d.Docs[n.name] = wire.NodeDoc{Label: n.label, Description: n.description, File: n.pos.file, Line: n.pos.line}
		spec.Bodies[n.name], spec.PayloadChecks[n.name] = n.call, n.checkPayload
		if n.start {
			d.Graph.Start, spec.CheckInput = n.name, n.checkInput
			if n.payload != nil {
				var err error
				if d.InputSchema, err = schema.ForForm(n.payload); err != nil {
					d.InputSchema = json.RawMessage("{}") // the schema only shapes a form; checkInput decides
				}
			}
		}
	}
	shape, _ := json.Marshal(d.Graph) //nolint:errchkjson // plain data
	sum := sha256.Sum256(shape)
	d.Graph.Version = hex.EncodeToString(sum[:6])
}
