package session

import (
	"cmp"
	"context"
	"encoding/json"
)

// chooseSession fits the request to the session that the job is to drive, and to that one's agent.
func (j *job) chooseSession(ctx context.Context) error {
	s, req := &j.state, &j.req
	var say string
	if !j.Say.IsZero() && json.Unmarshal(j.Say.JSON, &say) == nil {
		req.Prompt = paragraphs(req.Prompt, say)
	}
	if c := j.Continues; c != nil {
		req.Resume, req.Fork, req.ForkAt, req.From = c.SessionID, "", "", ""
		if j.Fork != nil { // where the session is has been worked out before
			req.Dir = ""
		}
		if j.progress.Profile = cmp.Or(j.progress.Profile, c.Profile); j.saved.State.IsZero() {
			if s.Sent, s.Replying, s.Over = true, true, len(j.Messages) > 0; j.Reply != nil {
				s.Message, s.Replying, s.Over = answer(j.Reply), false, false
			}
		}
	} else if err := j.inherit(ctx); err != nil {
		return err
	}
	if s.Handoffs+len(s.Failed) > 0 {
		req.Resume, req.Fork, req.ForkAt = "", "", ""
	}
	j.chooseProfile(cmp.Or(req.Resume, req.Fork))
	return nil
}

// chooseProfile sets the profile, which then stays the call's unless another takes over. A session that is
// resumed or forked keeps its own, except where the spec names another way to start the same kind of agent.
func (j *job) chooseProfile(session string) {
	o, s := j.runner.opts, &j.state
	asked := cmp.Or(j.req.Profile, o.DefaultAgent)
	kind := func(name string) string { return cmp.Or(o.Agents[name].Kind, name) }
	for _, name := range append([]string{j.progress.Profile, asked}, Profiles(o.Agents)...) {
		if session == "" || s.Profile != "" {
			break
		}
		info := j.runner.readInfo(name, session)
		if info.Key == "" {
			continue
		}
		if info.Fallback || (j.req.Profile != "" && kind(name) != kind(asked)) {
			s.Profile = name
		} else if j.req.Profile == "" {
			j.progress.Profile = name
		}
		break
	}
	if s.Profile != "" && s.Profile != j.progress.Profile {
		j.progress.Model = ""
	}
	if j.progress.Profile = cmp.Or(s.Profile, j.progress.Profile, asked); s.Profile != "" && s.Profile != asked {
		j.req.Model = ""
	}
}
