package flow

import (
	"context"

	"github.com/trellis-flow/trellis/internal/wire"
)

// servicesKey holds the wire.Services in the context of a plugin's function.
type servicesKey struct{}

// Secret is graph.Secret.
func Secret(ctx context.Context, name string) (string, error) {
	if services, inPlugin := ctx.Value(servicesKey{}).(wire.Services); inPlugin {
		return services.Secret(ctx, name)
	}
	s, err := scopeOf(ctx, "graph.Secret")
	if err != nil {
		return "", err
	}
	switch value, err := s.attempt.services.Secret(ctx, name); {
	case err == nil || ctx.Err() != nil:
		return value, err
	case s.path != "": // a Once would record the error, and a retry replay it
		return "", Misfit(ctx, "%v", err)
	default:
		return "", Final(misfit{err})
	}
}
