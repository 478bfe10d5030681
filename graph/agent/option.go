package agent

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Option configures one call.
type Option struct{ apply func(*call) }

// call is a Call with its options applied.
type call struct {
	wire.AgentRequest
	label string
	err   error
}

// Resume continues a session, in the directory or worktree that it had. If the
// agent no longer has it, the error is [ErrNoSession]. The call waits while
// another drives the same session.
func Resume(session string) Option {
	return Option{func(c *call) { c.Resume = c.needs(session, "Resume was given no session id") }}
}

// Fork starts a session with a copy of another's history, and leaves that one
// as it is. With Isolate, its branch starts from the other's. If the agent
// cannot do that, the error is [ErrNoSession].
func Fork(session string) Option {
	return Option{func(c *call) { c.Fork = c.needs(session, "Fork was given no session id") }}
}

// ForkAt is [Fork] with the history only as far as a message: the MessageID of
// an earlier [Result] of that session. Files do not go back. Only Claude can do it.
func ForkAt(session, message string) Option {
	return Option{func(c *call) {
		c.Fork = c.needs(session, "ForkAt was given no session id")
		c.ForkAt = c.needs(message, "ForkAt was given no message id")
	}}
}

// needs keeps an empty id from turning into a fresh start.
func (c *call) needs(id, problem string) string {
	if id == "" {
		c.err = errors.New(problem)
	}
	return id
}

// In has the session work in dir, which is relative to the run's workspace.
// With Isolate, it names the repository that the worktree is made from.
func In(dir string) Option { return Option{func(c *call) { c.Dir = dir }} }

// From starts the session's worktree from a branch, a tag or a commit, such as a [Result]'s,
// and not from HEAD. It implies Isolate. It cannot go with [Resume], whose session has its worktree.
func From(ref string) Option {
	return Option{func(c *call) { c.From, c.Isolate = c.needs(ref, "From was given no branch or commit"), true }}
}

// Within limits each wait for a person. A permission that is not given in time
// is denied. If a question is not answered in time, the agent is told to go on
// by its own judgement, and [Result].Questions shows it. By default there is no limit.
func Within(d time.Duration) Option { return Option{func(c *call) { c.Within = max(d, 1) }} }

// Schema gives [Get] a JSON Schema in place of the one that it infers, for what a Go
// type cannot say, such as an enum or a minimum. What fits it must decode into the type.
func Schema(schema json.RawMessage) Option {
	return Option{func(c *call) {
		if c.Schema = schema; json.Unmarshal(schema, new(jsonschema.Schema)) != nil {
			c.err = errors.New("the argument of agent.Schema is not a valid JSON Schema")
		}
	}}
}

// Command lets the agent take the prompt for one of its own commands, such as "/review main".
// Without it a prompt is text, unless it is exactly one command that the agent advertises.
func Command() Option { return Option{func(c *call) { c.Command = true }} }

// Label tells this session apart from the node's others in the manifest.
func Label(label string) Option { return Option{func(c *call) { c.label = label }} }

type labelKey struct{}

// WithLabel returns a context whose sessions have that [Label], unless they are given another.
func WithLabel(ctx context.Context, label string) context.Context {
	return context.WithValue(ctx, labelKey{}, label)
}
