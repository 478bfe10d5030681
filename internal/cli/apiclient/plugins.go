package apiclient

import (
	"context"
	"net/http"

	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Plugins lists what the workflows' plugins declare.
func (c *Client) Plugins(ctx context.Context) ([]view.Plugin, error) {
	list, err := get[view.PluginList](ctx, c, "/plugins")
	return list.Plugins, err
}

// Panel reads a plugin's panel. run is empty for one of the whole workflow.
func (c *Client) Panel(ctx context.Context, workflow, name, run string) (wire.PanelContent, error) {
	return get[wire.PanelContent](ctx, c, path("plugins", workflow, "panels", name)+query(view.Page{}, "run", run))
}

// Invoke does a plugin's action.
func (c *Client) Invoke(ctx context.Context, workflow, name string, in view.Invocation) (view.Invoked, error) {
	return call[view.Invoked](ctx, c, http.MethodPost, path("plugins", workflow, "actions", name), in)
}
