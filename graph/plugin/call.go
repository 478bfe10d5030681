package plugin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/wire"
)

const (
	// maxStuck bounds the goroutines that a declaration which ignores its context can pile up.
	maxStuck = 16
	// maxFailure bounds the text of an error, in bytes.
	maxFailure = 4000
)

var errTooLarge = fmt.Errorf("the reply is over the limit of %d MiB", wire.MaxPluginBody>>20)

// code serves the declarations of one loaded workflow.
type code struct {
	named map[key][]*entry
	mux   *http.ServeMux
	// routes is keyed by the patterns of mux.
	routes map[string]*entry
}

type key struct {
	kind wire.CallKind
	name string
}

type entry struct {
	*declaration
	// stuck counts the calls that were given up and have yet to return.
	stuck atomic.Int32
}

// CallPlugin implements wire.PluginCode.
func (c *code) CallPlugin(ctx context.Context, call wire.PluginCall, host wire.PluginHost) (wire.PluginReply, error) {
	ctx = context.WithValue(ctx, hostKey{}, wire.PluginHost(func(ctx context.Context, q wire.PluginQuery) (wire.PluginAnswer, error) {
		q.Caller = call.Caller
		return host(ctx, q)
	}))
	if call.Kind == wire.CallRoute {
		return c.route(ctx, call.Request)
	}
	entries := c.named[key{call.Kind, call.Name}]
	if len(entries) == 0 {
		return wire.PluginReply{Failure: fmt.Sprintf("the workflow's code has no %s %s; if it should, put that back or reload the workflow", call.Kind, call.Name)}, nil
	}
	replies, errs := make([]wire.PluginReply, len(entries)), make([]error, len(entries))
	var calls sync.WaitGroup
	for i, e := range entries {
		calls.Go(func() {
			replies[i], errs[i] = e.callSafely(ctx, func(ctx context.Context) (wire.PluginReply, error) { return e.run(ctx, call) })
		})
	}
	calls.Wait()
	failed := slices.IndexFunc(replies, func(r wire.PluginReply) bool { return r.Failure != "" })
	return replies[max(failed, 0)], errors.Join(errs...)
}

// callSafely runs an author's function, and turns whatever goes wrong in it into a Failure. It fails only if parent ends.
func (e *entry) callSafely(parent context.Context, f func(context.Context) (wire.PluginReply, error)) (wire.PluginReply, error) {
	if e.stuck.Load() >= maxStuck {
		return e.failure("was not called, because %d earlier calls have yet to return; it must stop when its context ends", maxStuck), nil
	}
	ctx, cancel := context.WithTimeout(parent, e.timeout)
	defer cancel()
	done := make(chan wire.PluginReply, 1)
	go func() {
		reply := e.failure("ended its goroutine without returning")
		defer func() {
			if p := recover(); p != nil {
				reply = e.failure("panicked: %v", p)
				reply.Stack = string(debug.Stack())
			}
			done <- reply
		}()
		result, err := f(ctx)
		switch {
		case err != nil && ctx.Err() != nil:
			reply = e.timeoutFailure()
		case err != nil:
			reply = e.failure("failed: %v", err)
		case len(result.Content)+len(result.Message) > wire.MaxPluginBody:
			reply = e.failure("failed: %v", errTooLarge)
		default:
			reply = result
		}
	}()
	select {
	case reply := <-done:
		return reply, parent.Err()
	case <-ctx.Done():
		e.stuck.Add(1)
		go func() {
			<-done
			e.stuck.Add(-1)
		}()
		return e.timeoutFailure(), parent.Err()
	}
}

func (e *entry) timeoutFailure() wire.PluginReply {
	return e.failure("did not return within %s; plugin.Timeout gives it longer", e.timeout)
}

func (e *entry) failure(format string, args ...any) wire.PluginReply {
	return wire.PluginReply{Failure: clip.Head(e.subject+" "+fmt.Sprintf(format, args...), maxFailure)}
}
