package api

import "github.com/trellis-flow/trellis/internal/view"

func (s *server) prune(c call, in view.Prune) (view.Pruned, error) {
	if in.OlderThan == "" {
		return view.Pruned{}, errMissing("older_than", `{"older_than": "30d"}`)
	}
	ctx, cancel := s.untilStopping(c.ctx())
	defer cancel()
	return s.Pruner.Prune(ctx, in)
}
