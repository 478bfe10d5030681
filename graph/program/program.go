// Package program turns workflows into a flow program: a process that a Trellis
// host starts and sends tasks to. Trellis generates the call of [Main] when it
// builds a target, so authors have no need to import this package.
package program

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/wire"
)

// The host's files are kept from children here, since the author's own initialisers may start some.
func init() {
	if hosted() {
		syscall.CloseOnExec(link.FromHostFD)
		syscall.CloseOnExec(link.ToHostFD)
	}
}

// hosted reports whether a host started this very process, and not just an ancestor.
func hosted() bool { return os.Getenv(link.HostEnv) == strconv.Itoa(os.Getppid()) }

// Main serves the host that started this process, and ends the process when the
// host is done with it. The host chooses among attrs, which holds by name the
// functions of the target and pointers to its variables.
func Main(attrs map[string]any) {
	if !hosted() {
		fmt.Fprintf(os.Stderr, "This is a Trellis flow program. Serve it with:\n\n\ttrellis serve %s\n", os.Args[0])
		os.Exit(2)
	}
	s := &server{attrs: attrs, conn: link.NewConn()}
	handlers := link.Handlers{}
	link.Hello.Handle(handlers, s.hello)
	var origins link.OriginTracker
	link.Step.Handle(handlers, withRuntime(s, func(r *flow.Runtime, ctx context.Context, step wire.Step) (wire.Outcome, error) {
		defer origins.Begin(step.Run, step.Task)()
		return r.Step(ctx, step)
	}))
	link.CheckInput.Handle(handlers, withRuntime(s, func(r *flow.Runtime, ctx context.Context, in link.Input) (string, error) {
		return r.CheckInput(ctx, in.Value)
	}))
	link.CheckPayload.Handle(handlers, withRuntime(s, (*flow.Runtime).CheckPayload))
	link.Release.Handle(handlers, withRuntime(s, func(r *flow.Runtime, _ context.Context, token string) (struct{}, error) {
		r.Release(token)
		return struct{}{}, nil
	}))
	link.Plugin.Handle(handlers, withRuntime(s, func(_ *flow.Runtime, ctx context.Context, call wire.PluginCall) (wire.PluginReply, error) {
		if s.plugin == nil {
			return wire.PluginReply{}, errors.New("the workflow's program was restarted, and no longer declares a plugin; reload the workflow")
		}
		return s.plugin.CallPlugin(ctx, call, s.query)
	}))
	s.conn.Run(os.NewFile(link.FromHostFD, "from host"), os.NewFile(link.ToHostFD, "to host"), handlers)

	if r := s.runtime.Load(); r != nil {
		r.Close()
	}
	os.Exit(0)
}

// server is the program's side of the link. It gives the runtime its wire.Services.
type server struct {
	attrs   map[string]any
	conn    *link.Conn
	runtime atomic.Pointer[flow.Runtime]
	// plugin is set before runtime is.
	plugin wire.PluginCode
}

func (s *server) hello(_ context.Context, g link.Greeting) (link.Welcome, error) {
	welcome := link.Welcome{Version: link.Version}
	if g.Version != link.Version {
		return welcome, nil
	}
	attr, wf, refusal := choose(s.attrs, g.Attr)
	if refusal != nil {
		welcome.Refusal = refusal
		return welcome, nil
	}
	r, err := flow.NewRuntime((*flow.Definition)(wf), s)
	if err != nil {
		welcome.Refusal = &link.Refusal{Stage: link.StageFinalize, Detail: err.Error()}
		return welcome, nil
	}
	description := r.Describe()
	if description.Plugin, s.plugin, err = r.Plugin(); err != nil {
		welcome.Refusal = &link.Refusal{Stage: link.StagePlugins, Detail: err.Error()}
		return welcome, nil
	}
	s.runtime.Store(r)
	welcome.Attr, welcome.Description = attr, description
	return welcome, nil
}

func withRuntime[Arg, Result any](s *server, f func(*flow.Runtime, context.Context, Arg) (Result, error)) func(context.Context, Arg) (Result, error) {
	return func(ctx context.Context, arg Arg) (none Result, _ error) {
		r := s.runtime.Load()
		if r == nil {
			return none, errors.New("the host has chosen no workflow")
		}
		return f(r, ctx, arg)
	}
}

func (s *server) query(ctx context.Context, q wire.PluginQuery) (wire.PluginAnswer, error) {
	return link.Query.Call(ctx, s.conn, q)
}

func (s *server) Log(ctx context.Context, run string, entry wire.LogEntry) error {
	_, err := link.Log.Call(ctx, s.conn, link.LogLine{Run: run, Entry: entry})
	return err
}

func (s *server) Load(ctx context.Context, run string, v wire.Value) (json.RawMessage, error) {
	if v.Blob == "" {
		return v.JSON, nil
	}
	return link.Load.Call(ctx, s.conn, link.Reference{Run: run, Value: v})
}

func (s *server) Secret(ctx context.Context, name string) (string, error) {
	value, err := link.Secret.Call(ctx, s.conn, name)
	return string(value), err
}
