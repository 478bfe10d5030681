package wire

import "time"

// ChildCall is a body's request for a child run.
type ChildCall struct {
	Workflow string `json:"workflow"`
	Input    Value  `json:"input,omitzero"`
	// Dir is the child's workspace. It is absolute, unless the parent has none.
	Dir   string `json:"dir,omitempty"`
	Title string `json:"title,omitempty"`
	// Name is the same for the same call in any attempt of the task. Place is the same for any call made in its stead.
	Name  string `json:"name"`
	Place string `json:"place"`
	// Within is the time after which the child is cancelled; zero is never.
	Within time.Duration `json:"within,omitempty"`
}

// ChildResult says how a call ended. Code is empty if the child completed, and RunID if none was started.
type ChildResult struct {
	RunID   string `json:"run_id,omitempty"`
	Code    string `json:"code,omitempty"`
	Message string `json:"message,omitempty"`
}
