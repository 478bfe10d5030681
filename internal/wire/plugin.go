package wire

import "encoding/json"

// Scope says what a panel or an action is about.
type Scope string

// The scopes.
const (
	// ScopeRun belongs on a run's page.
	ScopeRun Scope = "run"
	// ScopeNode belongs on a run's page, with one node.
	ScopeNode Scope = "node"
	// ScopeWorkflow belongs on the workflow's page, and has no run.
	ScopeWorkflow Scope = "workflow"
)

// PanelKind says which field of a PanelContent a panel fills.
type PanelKind string

// The kinds of panel.
const (
	PanelMarkdown PanelKind = "markdown"
	PanelKeyValue PanelKind = "key_value"
	PanelTable    PanelKind = "table"
	PanelChart    PanelKind = "chart"
	PanelElement  PanelKind = "element"
)

// Placement names a panel or an action, and says where it goes.
type Placement struct {
	// Name is the id in URLs. No two panels of a workflow share one, and no two actions.
	Name        string `json:"name"`
	Title       string `json:"title"`
	Description string `json:"description,omitempty"`
	Scope       Scope  `json:"scope"`
	// Node is set for ScopeNode.
	Node string `json:"node,omitempty"`
}

// Action is something that a person can have a plugin do.
type Action struct {
	Placement
	// InputSchema is the JSON Schema of the form. Without one, the action is a plain button.
	InputSchema json.RawMessage `json:"input_schema,omitempty"`
	// Confirm is a question to put to the person first, if any.
	Confirm string `json:"confirm,omitempty"`
}

// PanelContent is what a panel shows now. Only the field of its Kind is set,
// and not even that when there is nothing to show. All of its text is untrusted.
type PanelContent struct {
	Kind     PanelKind `json:"kind"`
	Markdown string    `json:"markdown,omitempty"`
	Pairs    []Pair    `json:"pairs,omitempty"`
	Table    *Table    `json:"table,omitempty"`
	Chart    *Chart    `json:"chart,omitempty"`
	// Data is for the custom element.
	Data json.RawMessage `json:"data,omitempty"`
}

// Pair is a line of a key-value panel.
type Pair struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value"`
}

// Table has one cell in each row for each column. A cell is any JSON value; null is an empty one.
type Table struct {
	Columns []string            `json:"columns"`
	Rows    [][]json.RawMessage `json:"rows"`
}

// ChartStyle says how a Chart is drawn.
type ChartStyle string

// The styles of chart.
const (
	ChartBars  ChartStyle = "bar"
	ChartLines ChartStyle = "line"
)

// Chart has one value in each series for each label of its horizontal axis.
type Chart struct {
	Style  ChartStyle `json:"style"`
	Labels []string   `json:"labels"`
	Series []Series   `json:"series"`
}

// Series is one set of bars, or one line.
type Series struct {
	// Name may be empty in a chart of one series.
	Name   string    `json:"name"`
	Values []float64 `json:"values"`
}
