package flow_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
)

// A statement is a piece of a generated body. A new durable call gets a kind here.
type statement struct {
	kind  string
	name  string
	d     time.Duration
	inner []statement
	// fails is how many tries of a Once fail, and tries how many the body makes.
	fails, tries int
	// dependent puts the last result into the prompt. The other prompts repeat, so that a record can go to the wrong call.
	dependent bool
}

func (s statement) String() string {
	return fmt.Sprintf("%s(%s %s fails=%d/%d %v)", s.kind, s.name, s.d, s.fails, s.tries, s.inner)
}

var (
	calls  = []string{"ask", "ask", "ask within", "sleep", "agent", "agent", "agents", "await", "await within", "call", "call", "call"}
	blocks = []string{"once", "once", "once", "deadline", "deadline", "timeout", "cancelled", "loop"}
)

type generator struct {
	*rand.Rand
	names int
}

func (g *generator) statements(depth, most int) []statement {
	list := make([]statement, 1+g.IntN(most))
	for i := range list {
		g.names++
		s := statement{
			kind: calls[g.IntN(len(calls))], name: fmt.Sprint("s", g.names), d: time.Duration(1+g.IntN(90)) * time.Minute,
			fails: g.IntN(3), tries: 1 + g.IntN(2), dependent: g.IntN(3) == 0,
		}
		if depth > 0 && g.IntN(2) == 0 {
			switch s.kind = blocks[g.IntN(len(blocks))]; {
			case s.kind == "timeout": // which a crash starts anew, so it holds for one call only
				s.inner = g.statements(0, 1)
			case s.kind != "once" || g.IntN(4) > 0:
				s.inner = g.statements(depth-1, 2)
			}
		}
		list[i] = s
	}
	return list
}

// exitError is an error whose fields a body reads.
type exitError struct {
	Code int
	Err  error
}

func (e *exitError) Error() string { return fmt.Sprintf("exit %d \xff: %v", e.Code, e.Err) }
func (e *exitError) Unwrap() error { return e.Err }

var errBroken = errors.New("broken")

// interpreter runs statements as one start of a body, and notes all that the calls return.
type interpreter struct {
	// body is the context of this start, which ends when another replaces it.
	body context.Context
	// finished counts, by name, the times that a Once's function has returned.
	finished map[string]int
	results  []string
	lastErr  error
}

func (in *interpreter) note(value any, err error) {
	in.lastErr = err
	text := fmt.Sprint(value)
	if err != nil {
		text = fmt.Sprintf("%q", err.Error())
		for _, known := range []error{context.DeadlineExceeded, context.Canceled, graph.ErrNoAnswer, graph.ErrNoSignal, agent.ErrNoSession, errBroken} {
			text += map[bool]string{true: "+", false: "-"}[errors.Is(err, known)]
		}
		if exit, ok := errors.AsType[*exitError](err); ok {
			text += fmt.Sprintf("%q", exit.Error())
		}
		if call, ok := errors.AsType[*graph.CallError](err); ok {
			text += fmt.Sprintf("%#v", *call)
		}
	}
	in.results = append(in.results, text)
}

// run gives each Once a name that begins with prefix.
func (in *interpreter) run(ctx context.Context, prefix string, list []statement) {
	for _, s := range list {
		prompt := "go on?"
		if n := len(in.results); s.dependent && n > 0 {
			prompt = fmt.Sprintf("after %.40s", in.results[n-1])
		}
		switch s.kind {
		case "ask":
			in.note(graph.Ask[string](ctx, prompt))
		case "ask within":
			in.note(graph.Ask[string](ctx, prompt, graph.Within(s.d)))
		case "sleep":
			in.note("slept", graph.Sleep(ctx, s.d))
		case "agent":
			res, err := agent.Run(ctx, agent.Spec{}, prompt)
			in.note(res.Text, err)
		case "agents":
			res, err := agent.All(ctx, agent.Call{Prompt: prompt}, agent.Call{Prompt: prompt})
			in.note(res[0].Text+res[1].Text, err)
		case "await":
			in.note(graph.Await[string](ctx, prompt))
		case "await within":
			in.note(graph.Await[string](ctx, prompt, graph.Within(s.d)))
		case "call":
			in.note(graph.Call[string](ctx, "child", prompt))
		case "loop":
			for i := range 2 {
				in.run(ctx, fmt.Sprint(prefix, s.name, ".", i, "."), s.inner)
			}
		case "once":
			for range s.tries {
				if in.note(in.once(ctx, prefix, s)); in.lastErr == nil {
					break
				}
			}
		default:
			limited, cancel := limit(ctx, prefix, s)
			in.run(limited, prefix, s.inner)
			cancel()
		}
	}
}

func (in *interpreter) once(ctx context.Context, prefix string, s statement) (string, error) {
	name := prefix + s.name
	return graph.Once(ctx, name, func(ctx context.Context) (string, error) {
		inner := &interpreter{body: in.body, finished: in.finished}
		if inner.run(ctx, prefix, s.inner); in.body.Err() != nil {
			return "", in.body.Err()
		}
		if in.finished[name]++; in.finished[name] > s.fails {
			return fmt.Sprint("try ", in.finished[name], inner.results), nil
		}
		if s.dependent && inner.lastErr != nil {
			return "", inner.lastErr
		}
		return "", fmt.Errorf("%s: %w", strings.Join(inner.results, ","), &exitError{in.finished[name], errors.Join(errBroken, inner.lastErr)})
	})
}

// Steps begin on whole seconds, so a limit between two is never a close call.
func limit(ctx context.Context, prefix string, s statement) (context.Context, context.CancelFunc) {
	d := s.d + time.Second/2
	switch s.kind {
	case "timeout":
		return context.WithTimeout(ctx, d)
	case "deadline":
		end, _ := graph.Once(ctx, prefix+s.name, func(context.Context) (time.Time, error) { return time.Now().Truncate(time.Second).Add(d), nil })
		return context.WithDeadline(ctx, end)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // or its error would depend on when it is made
	cancel()
	return ctx, cancel
}
