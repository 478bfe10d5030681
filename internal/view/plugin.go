package view

import (
	"encoding/json"

	"github.com/trellis-flow/trellis/internal/wire"
)

// PluginList holds the plugin of each registered workflow that declares one, by workflow.
// It changes only with an EventWorkflow.
type PluginList struct {
	Plugins []Plugin `json:"plugins"`
}

// Plugin is what one workflow declares, in the order of its declarations.
type Plugin struct {
	Workflow string `json:"workflow"`
	// Version is the workflow's.
	Version string `json:"version"`
	// AssetsVersion changes when an asset does, and only then. It is empty without assets.
	// A page that has imported a script of another version must be reloaded.
	AssetsVersion string `json:"assets_version"`
	// Panels are read with GET /plugins/{workflow}/panels/{name}?run=ID, which gives a wire.PanelContent.
	Panels []Panel `json:"panels"`
	// Actions are done with POST /plugins/{workflow}/actions/{name}.
	Actions []Action `json:"actions"`
	// Routes are patterns, such as "GET /report/{run}", below /plugins/{workflow}/routes.
	Routes []string `json:"routes"`
	// Events are the types of event that the plugin handles.
	Events []string `json:"events"`
}

// Placement names a panel or an action, and says where it goes. Node is set for wire.ScopeNode.
type Placement struct {
	Name        string     `json:"name"`
	Title       string     `json:"title"`
	Description string     `json:"description,omitempty"`
	Scope       wire.Scope `json:"scope"`
	Node        string     `json:"node,omitempty"`
}

// Action is a plugin's button. It has a form if there is an InputSchema, and first asks Confirm if that is set.
type Action struct {
	Placement
	InputSchema json.RawMessage `json:"input_schema,omitempty"`
	Confirm     string          `json:"confirm,omitempty"`
}

// Panel is a part of the dashboard that a plugin fills.
//
// For wire.PanelElement, the page imports ScriptURL as an ES module, whose default
// export is a class that extends HTMLElement, and defines it once, under the name
// Element. Before it attaches an instance, and whenever it has read the panel again,
// it assigns a new object to the instance's property trellis:
//
//	{workflow, runId, node, data, routes}
//
// runId and node are null where the scope has none, data is the content's Data or null,
// and routes is the path of the plugin's routes, "/api/plugins/NAME/routes".
// A DOM event "trellis-refresh" from the element has the page read the panel again.
type Panel struct {
	Placement
	Kind wire.PanelKind `json:"kind"`
	// ScriptURL is a path on this server that holds AssetsVersion. Panels with one script have one Element.
	ScriptURL string `json:"script_url,omitempty"`
	Element   string `json:"element,omitempty"`
}

// Invocation asks for an action. Input that does not fit, or that the action refuses, gives CodeInvalidInput
// with Problems that point into it. An action that fails, panics or hangs gives CodePluginFailed, as a panel does.
type Invocation struct {
	// RunID is left out for wire.ScopeWorkflow only.
	RunID string          `json:"run_id,omitempty"`
	Input json.RawMessage `json:"input,omitempty"`
}

// Invoked reports an action that has been done. The plugin's panels are worth reading again.
type Invoked struct {
	// Message is plain text for the person, and may be empty.
	Message string `json:"message"`
}
