package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// Run runs one step, and returns the Result of its last session. Its value is then in c.
// A step that fails with [Stop] gives a graph.NonRetryable error, since it has had its Retries.
func Run(c *Context, step Step) (agent.Result, error) {
	r := &runner{c: c, Step: step}
	if err := r.run(); err != nil {
		return r.result, fmt.Errorf("step %q: %w", step.Name, err)
	}
	return r.result, nil
}

// runner takes one step through its attempts.
type runner struct {
	Step
	c      *Context
	result agent.Result
	// kept is the session that the lineage was last told of.
	kept string
}

// decision is the conclusion of an attempt. Its JSON names are stored.
type decision struct {
	Passed bool `json:"passed,omitempty"`
	// Reason says why the attempt did not pass, and Final that no other is to follow.
	Reason string `json:"reason,omitempty"`
	Final  bool   `json:"final,omitempty"`
	// Feedback goes into the session.
	Feedback string `json:"feedback,omitempty"`
	// ExtraAttempt gives the step one more attempt.
	ExtraAttempt bool `json:"earned,omitempty"`
}

func (r *runner) run() error {
	if err := r.check(); err != nil {
		return r.c.fault("step %q: %s", r.Name, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	if r.build != nil {
		var err error
		if r.Step, err = r.build(r.c); err != nil {
			return err
		}
	}
	if r.Name != graph.Task(r.c).Node {
		r.c = r.c.labelled(r.Name)
	}
	r.c.put(r.Name, r.c.state.Names[r.Name])
	if needed, err := r.needsSession(); err != nil || !needed {
		return err
	}
	if r.restore != nil {
		if err := r.restore(r.c); err != nil {
			return err
		}
	}

	var last decision
	for n, limit := 1, r.Retries+1; ; n++ {
		err := r.attempt(n, last.Feedback)
		if err == nil {
			last, err = r.decide(n, n == limit)
		}
		if err != nil || last.Passed {
			return err
		}
		if last.ExtraAttempt {
			limit++
		}
		if !last.Final && n < limit && last.Feedback == "" {
			if last, err = r.addFeedback(n, last); err != nil {
				return err
			}
		}
		if last.Final || n == limit {
			return r.fail(n, last.Reason)
		}
		r.c.logf("Step %q, attempt %d of %d: %s", r.Name, n, limit, last.Reason)
	}
}

// needsSession reports whether the step needs a session.
func (r *runner) needsSession() (bool, error) {
	if r.When == nil && r.cached == nil {
		return true, nil
	}
	return record(r.c.labelled("when"), r.Name+"/when", func(c *Context) (bool, error) {
		if r.When != nil {
			if wanted, err := r.When(c); err != nil || !wanted {
				return false, err
			}
		}
		if r.cached == nil {
			return true, nil
		}
		value, err := r.cached(c)
		if value != nil && err == nil {
			c.Set(r.Name, value)
		}
		return value == nil, err
	})
}

// attempt runs a session to its end, good or bad, and keeps its Result.
func (r *runner) attempt(n int, feedback string) error {
	var resumed bool
	var err error
	switch {
	case feedback != "" && r.result.SessionID != "":
		resumed, err = r.resume(fmt.Sprintf("feedback %d", n-1), r.result.SessionID, feedback)
	case n == 1 && r.continues():
		resumed, err = r.continueLast()
	}
	if err == nil && !resumed {
		err = r.start(n)
	}
	if err != nil {
		return err
	}
	res := r.result
	r.c.put(r.Name, entry{Result: &res})
	// A session in which the agent never spoke is not worth the one before it.
	if !r.continues() || res.SessionID == "" || res.SessionID == r.kept || (!res.OK && res.Turns == 0) {
		return nil
	}
	r.kept = res.SessionID
	return do(r.c, r.Name+"/keep", func(c *Context) error { return saveSession(c, r.Name, res.SessionID) })
}

func (r *runner) continues() bool { return r.c.continueSessions && !r.newSession && r.ResumeFrom == "" }

// continueLast goes on with the step's session from an earlier run, and reports whether there was one.
func (r *runner) continueLast() (bool, error) {
	session, err := record(r.c, r.Name+"/last", func(c *Context) (string, error) { return lastSession(c, r.Name) })
	if err != nil || session == "" {
		return false, err
	}
	write := r.ResumePrompt
	if write == nil {
		write = r.Prompt
	}
	prompt, err := r.firstPrompt(write)
	if err != nil {
		return false, err
	}
	r.c.logf("Step %q continues its session %s from an earlier run.", r.Name, session)
	return r.resume("continued", session, prompt)
}

// resume reports whether the agent still had the session.
func (r *runner) resume(label, session, prompt string) (bool, error) {
	err := r.call(label, prompt, agent.Resume(session))
	if errors.Is(err, agent.ErrNoSession) {
		r.c.logf("The agent no longer has the session %s, so step %q starts over.", session, r.Name)
		return false, nil
	}
	return true, context.Cause(r.c)
}

// start gives the agent the step's Prompt.
func (r *runner) start(n int) error {
	var join []agent.Option
	if r.ResumeFrom != "" {
		session := r.c.Result(r.ResumeFrom).SessionID
		if session == "" {
			return r.c.fault("step %q has ResumeFrom %q, but that step ran no session", r.Name, r.ResumeFrom)
		}
		if join = []agent.Option{agent.Resume(session)}; r.Fork {
			join[0] = agent.Fork(session)
		}
	}
	prompt, err := r.firstPrompt(r.Prompt)
	if err != nil {
		return err
	}
	label := "first"
	if n > 1 {
		label = fmt.Sprintf("retry %d", n-1)
	}
	if err := r.call(label, prompt, join...); join != nil && errors.Is(err, agent.ErrNoSession) {
		return r.c.fault("step %q cannot resume or fork the session of step %q: %v", r.Name, r.ResumeFrom, err)
	}
	return context.Cause(r.c)
}

// firstPrompt returns the step's first message.
func (r *runner) firstPrompt(write func(*Context) (string, error)) (string, error) {
	return record(r.c.labelled("prompt"), r.Name+"/prompt", func(c *Context) (string, error) {
		prompt, err := write(c)
		if err != nil || strings.TrimSpace(prompt) == "" {
			return "", err // the agent call refuses an empty prompt
		}
		bench, err := workbenchPrompt(c)
		return prompt + bench, err
	})
}

// call returns the session's own error, which its Result holds too.
func (r *runner) call(label, prompt string, join ...agent.Option) (err error) {
	c, options := r.c.labelled(label), slices.Concat(r.Options, join)
	if r.runSession == nil {
		r.result, err = agent.Run(c, r.Agent, prompt, options...)
		return err
	}
	r.result, err = r.runSession(c, agent.Call{Spec: r.Agent, Prompt: prompt, Options: options}, r.Options)
	if err != nil && r.result.OK {
		r.result.OK, r.result.StopReason, r.result.Error = false, agent.StopError, err.Error()
	}
	return err
}

// decide has the gate and the judge check the Result, and gives the step its value if it passes.
func (r *runner) decide(n int, last bool) (decision, error) {
	res := r.result
	if !res.OK {
		return decision{Reason: cmp.Or(res.Error, "the session failed"), Final: res.StopReason == agent.StopSetup}, nil
	}
	verdict, err := decision{Passed: true}, error(nil)
	if r.Gate != nil {
		verdict, err = r.recordDecision("gate", n, func(c *Context) (decision, error) {
			if passed, err := r.Gate(c, res); err != nil || !passed {
				return decision{Reason: "its gate rejected the result"}, err
			}
			return decision{Passed: true}, nil
		})
	}
	if err == nil && verdict.Passed && r.judge != nil {
		verdict, err = r.recordDecision("judge", n, func(c *Context) (decision, error) { return r.judge(c, res, last) })
	}
	if err != nil || !verdict.Passed {
		return verdict, err
	}
	if r.Reduce == nil {
		r.c.Set(r.Name, res.Text)
		return verdict, nil
	}
	return r.recordDecision("reduce", n, func(c *Context) (decision, error) {
		value, err := r.Reduce(c, res)
		if err == nil {
			c.Set(r.Name, value)
		}
		return decision{Passed: true}, err
	})
}

// addFeedback adds OnReject's feedback to a rejection.
func (r *runner) addFeedback(n int, rejection decision) (decision, error) {
	if r.OnReject == nil || r.result.SessionID == "" {
		return rejection, nil
	}
	return r.recordDecision("on reject", n, func(c *Context) (decision, error) {
		feedback, err := r.OnReject(c, r.result)
		if strings.TrimSpace(feedback) != "" {
			rejection.Feedback = feedback
		}
		return rejection, err
	})
}

// recordDecision records a function's decision. Its error becomes a final one, unless the task itself is over.
func (r *runner) recordDecision(what string, n int, fn func(*Context) (decision, error)) (decision, error) {
	return record(r.c.labelled(fmt.Sprintf("%s %d", what, n)), r.Name+"/"+what, func(c *Context) (decision, error) {
		verdict, err := fn(c)
		if err != nil {
			verdict = decision{Reason: err.Error(), Final: true}
		}
		return verdict, context.Cause(c)
	})
}

func (r *runner) fail(attempts int, reason string) error {
	if attempts > 1 {
		reason = fmt.Sprintf("after %d attempts, %s", attempts, reason)
	}
	res := r.result
	r.c.put(r.Name, entry{Result: &res})
	switch r.OnFail {
	case Skip:
		r.c.logf("Step %q is skipped: %s", r.Name, reason)
	case Continue:
		r.c.logf("Step %q has failed, and the run goes on with its text: %s", r.Name, reason)
		r.c.Set(r.Name, res.Text)
	default:
		return graph.NonRetryable(errors.New(reason))
	}
	return nil
}
