package flow

import (
	"context"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Declaration is a part from package plugin. The part brings the code that
// serves it, so that a workflow without one links no HTTP server.
type Declaration interface {
	// Assemble checks all the declarations of a sound workflow and puts them together.
	Assemble(spec Spec) (*wire.Plugin, wire.PluginCode, error)
}

// Plugin returns the workflow's plugin, or the defects of its declarations. All is nil if it has none.
func (r *Runtime) Plugin() (*wire.Plugin, wire.PluginCode, error) {
	for _, part := range r.spec.Extras {
		if d, ok := part.(Declaration); ok {
			plugin, code, err := d.Assemble(r.spec)
			if err != nil {
				return nil, nil, err
			}
			return plugin, servedPlugin{code, r.services}, nil
		}
	}
	return nil, nil, nil
}

// servedPlugin lets a plugin's functions read secrets.
type servedPlugin struct {
	code     wire.PluginCode
	services wire.Services
}

func (p servedPlugin) CallPlugin(ctx context.Context, call wire.PluginCall, host wire.PluginHost) (wire.PluginReply, error) {
	return p.code.CallPlugin(context.WithValue(ctx, servicesKey{}, p.services), call, host)
}
