// Package steps builds workflows that are a line of agent sessions, each of
// which may have to pass a gate, and has ready-made parts for the commonest
// line: clarify a request, set a goal, and work until a judge passes it.
//
// All that a step's functions return or [Context.Set] is recorded, so they may
// read files, ask and run agents, and a crash repeats none that has returned.
package steps

import (
	"errors"
	"fmt"

	"github.com/trellis-flow/trellis/graph/agent"
)

// Step is one piece of work for an agent. An error from When or a prompt is the
// node's error. One from Gate, OnReject or Reduce ends the step's attempts, and OnFail applies.
type Step struct {
	// Name may be any text. It names the node, the step's value and its session.
	Name  string
	Agent agent.Spec
	// Options go with each of the step's sessions, such as agent.In and agent.Within.
	Options []agent.Option
	// Prompt is called each time that the step starts, or starts over.
	Prompt func(*Context) (string, error)
	// ResumePrompt replaces Prompt when the session comes from an earlier run.
	ResumePrompt func(*Context) (string, error)

	// When passes the step over if it returns false: it then has no value and no Result.
	When func(*Context) (bool, error)
	// Gate says whether a finished session is acceptable. It is not called if OK is false.
	Gate func(*Context, agent.Result) (bool, error)
	// Retries is the number of further attempts after a rejection or a Result that is not OK.
	Retries int
	// OnReject returns feedback for the session that has just been rejected, or has failed,
	// if an attempt is left. Without feedback or a session, the step starts over.
	OnReject func(*Context, agent.Result) (string, error)
	// Reduce makes the value of a step that has passed. By default that is the Result's Text.
	Reduce func(*Context, agent.Result) (any, error)
	OnFail FailPolicy

	// ResumeFrom names an earlier step whose session this one continues, or with Fork branches from.
	ResumeFrom string
	Fork       bool

	hooks
}

// hooks is what the ready-made steps add. Each field may be zero.
type hooks struct {
	// needs names the steps that must come earlier, and err is a mistake in how the step was made.
	needs []string
	err   error
	// build makes the step anew from what only a run knows.
	build func(*Context) (Step, error)
	// restore brings back what the task's earlier attempts recorded, and a retry must not lose.
	restore func(*Context) error
	// cached returns the value, if the step can have it without a session; otherwise nil.
	cached func(*Context) (any, error)
	// runSession takes the place of agent.Run. own is the step's Options, without the call's Resume or Fork.
	runSession func(c *Context, call agent.Call, own []agent.Option) (agent.Result, error)
	// judge comes after Gate. last says that the step has no attempt left.
	judge func(c *Context, res agent.Result, last bool) (decision, error)
	// newSession keeps the step's session from being continued by a later run.
	newSession bool
	// brief names the step from whose value a Goal is set.
	brief string
}

// FailPolicy says what follows a step that has failed. Its Result is kept in every case.
type FailPolicy int

// The policies.
const (
	Stop     FailPolicy = iota // the run fails, naming the step and the reason
	Skip                       // the run goes on, and the step has no value
	Continue                   // the run goes on, with the Result's Text as the value
)

// Text returns a prompt that is always the same.
func Text(prompt string) func(*Context) (string, error) {
	return func(*Context) (string, error) { return prompt, nil }
}

// Abort returns the error with which a gate says that another attempt would be of no use.
func Abort(reason string) error { return errors.New("aborted: " + reason) }

// check returns the mistakes that show without the steps around s.
func (s Step) check() error {
	errs := []error{s.err}
	report := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	report(s.Name == "", "it has no Name")
	report(s.Prompt == nil && s.build == nil, "it has no Prompt; for a fixed one, use steps.Text")
	report(s.Retries < 0, "its Retries is %d, and cannot be negative", s.Retries)
	report(s.OnFail < Stop || s.OnFail > Continue, "its OnFail must be Stop, Skip or Continue")
	report(s.Fork && s.ResumeFrom == "", "it has Fork, but no ResumeFrom to name the step to branch from")
	return errors.Join(errs...)
}
