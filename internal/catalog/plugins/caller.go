package plugins

import (
	"context"
	"slices"
	"sync"

	"github.com/trellis-flow/trellis/internal/link"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// callerFor returns on whose behalf a declaration is called: a person's, or else its own.
func callerFor(ctx context.Context, workflow string, call wire.PluginCall) wire.PluginCaller {
	switch c := view.CallerOf(ctx); {
	case call.Kind == wire.CallWebhook:
		return wire.PluginCaller{Name: "webhook:" + workflow + "/" + call.Name, Role: string(view.RoleOperator), Delivery: call.Delivery.Key}
	case c.Name != "":
		return wire.PluginCaller{Name: c.Name, Role: string(c.Role)}
	}
	return itself(workflow)
}

func itself(workflow string) wire.PluginCaller {
	return wire.PluginCaller{Name: "plugin:" + workflow, Role: string(view.RoleOperator)}
}

func mayAct(c wire.PluginCaller) bool { return view.Role(c.Role).Allows(view.RoleOperator) }

// activeCall is a call of a declaration that has yet to return. wrap is set for a webhook's.
type activeCall struct {
	workflow string
	caller   wire.PluginCaller
	wrap     func(wire.PluginHost) wire.PluginHost
}

// activeCalls lets a query be traced to its call, since all those of one program come over one link.
type activeCalls struct {
	mu    sync.Mutex
	calls []*activeCall
}

func (a *activeCalls) begin(c *activeCall) (end func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, c)
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.calls = slices.DeleteFunc(a.calls, func(other *activeCall) bool { return other == c })
	}
}

func (a *activeCalls) of(workflow string) []*activeCall {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(a.calls), func(c *activeCall) bool { return c.workflow != workflow })
}

// onBehalf has host answer each query as the caller of the declaration that made it, and refuses what that one may not do.
func (s *Service) onBehalf(workflow string, host wire.PluginHost) wire.PluginHost {
	return func(ctx context.Context, q wire.PluginQuery) (wire.PluginAnswer, error) {
		if q.Kind != wire.QuerySubmit && q.Kind != wire.QuerySubmitWith && q.Kind != wire.QuerySignal {
			return host(ctx, q)
		}
		active, caller, remedy := s.active.of(workflow), q.Caller, ""
		if caller.Name == "" {
			caller, remedy = guessCaller(workflow, active), "; if it was not on their behalf, "+link.Rebuild
		}
		if !mayAct(caller) {
			return wire.PluginAnswer{}, view.Errorf(view.CodeForbidden, "starting or signalling a run needs the role %s, and %s has the role %s%s",
				view.RoleOperator, caller.Name, caller.Role, remedy)
		}
		ctx = view.WithCaller(ctx, view.Caller{Name: caller.Name, Role: view.Role(caller.Role)})
		if i := slices.IndexFunc(active, func(c *activeCall) bool { return c.caller == caller && c.wrap != nil }); i >= 0 {
			return active[i].wrap(host)(ctx, q)
		}
		return host(ctx, q)
	}
}

// guessCaller is for a program of the first release, whose queries name none. It could be any whose call is
// under way, so one that may not act counts first, and of several that may, none is named.
func guessCaller(workflow string, active []*activeCall) wire.PluginCaller {
	if i := slices.IndexFunc(active, func(c *activeCall) bool { return !mayAct(c.caller) }); i >= 0 {
		return active[i].caller
	}
	if len(active) == 0 || slices.ContainsFunc(active, func(c *activeCall) bool { return c.caller != active[0].caller }) {
		return itself(workflow)
	}
	return active[0].caller
}
