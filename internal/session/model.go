package session

import (
	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/clip"
)

// maxModel bounds the name that an agent gives its model, which travels with every heartbeat.
const maxModel = 200

// modelOption returns the agent's choice of models, or nil if it offers none.
func modelOption(options []acp.SessionConfigOption) *acp.SessionConfigOptionSelect {
	for _, o := range options {
		if s := o.Select; s != nil && (s.Id == "model" || s.Category != nil && *s.Category == acp.SessionConfigOptionCategoryModel) {
			return s
		}
	}
	return nil
}

// noteModel takes the agent's word for which model it uses. "default" says less than a spec does. It needs j.mu.
func (j *job) noteModel(options []acp.SessionConfigOption) {
	if o := modelOption(options); o != nil && o.CurrentValue != "" && (o.CurrentValue != "default" || j.req.Model == "") {
		j.progress.Model = clip.Head(j.secrets.Mask(string(o.CurrentValue)), maxModel)
	}
}
