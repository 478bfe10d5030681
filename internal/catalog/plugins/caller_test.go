package plugins

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// A flow program's queries all reach the host of its latest call, with no context of their own.
func TestAQueryIsHeldToTheCallThatMadeIt(t *testing.T) {
	var s Service
	var by, guarded string
	host := s.onBehalf("w", func(ctx context.Context, _ wire.PluginQuery) (wire.PluginAnswer, error) {
		by = view.CallerOf(ctx).Name
		return wire.PluginAnswer{}, nil
	})
	submit := func(c wire.PluginCaller) (string, error) {
		by, guarded = "", ""
		_, err := host(t.Context(), wire.PluginQuery{Kind: wire.QuerySubmit, Caller: c})
		return by + guarded, err
	}
	is := func(want string, c wire.PluginCaller) {
		t.Helper()
		got, err := submit(c)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	ana, vi, unnamed := wire.PluginCaller{Name: "ana", Role: "operator"}, wire.PluginCaller{Name: "vi", Role: "viewer"}, wire.PluginCaller{}

	s.active.begin(&activeCall{workflow: "other", caller: vi})
	s.active.begin(&activeCall{workflow: "w", caller: ana})
	is("ana", unnamed)
	end := s.active.begin(&activeCall{workflow: "w", caller: vi})
	is("ana", ana)
	for _, c := range []wire.PluginCaller{vi, unnamed} {
		got, err := submit(c)
		assert.Empty(t, got)
		assert.Equal(t, view.CodeForbidden, view.CodeOf(err))
	}
	end()

	for _, delivery := range []string{"1", "2"} {
		s.active.begin(&activeCall{"w", wire.PluginCaller{Name: "hook", Role: "operator", Delivery: delivery}, func(host wire.PluginHost) wire.PluginHost {
			guarded = " through guard " + delivery
			return host
		}})
	}
	is("hook through guard 1", wire.PluginCaller{Name: "hook", Role: "operator", Delivery: "1"})
	is("ana", ana)
	is("plugin:w", unnamed)
}
