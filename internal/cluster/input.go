package cluster

import (
	"encoding/json"

	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// checkInput says why input does not fit a workflow whose code is on another host, or "" if it does.
func checkInput(d *wire.Description, input json.RawMessage) string {
	if d.InputSchema == nil {
		return ""
	}
	switch shape := schema.ReadShape(d.Payloads[d.Graph.Start], d.InputSchema); {
	case len(input) == 0 && !shape.Optional:
		return "node " + d.Graph.Start + " needs an input, and none was given"
	case string(input) == "null" && !shape.Nullable:
		return "node " + d.Graph.Start + " needs an input, and null was given"
	default:
		return schema.Explain(shape.Fit(input).Inexact)
	}
}
