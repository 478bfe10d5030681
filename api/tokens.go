package api

import "github.com/trellis-flow/trellis/internal/view"

func getCaller(c call, _ nothing) (view.Caller, error) { return view.CallerOf(c.ctx()), nil }

func (s *server) listTokens(c call, _ nothing) (view.TokenList, error) {
	return s.Access.Tokens(c.ctx())
}

func (s *server) addToken(c call, spec view.TokenSpec) (view.NewToken, error) {
	if spec.Name == "" || spec.Role == "" {
		return view.NewToken{}, errMissing("name or no role", `{"name": "ana", "role": "operator"}`)
	}
	return s.Access.AddToken(c.ctx(), spec)
}

func (s *server) deleteToken(c call, _ nothing) (nothing, error) {
	return nothing{}, s.Access.DeleteToken(c.ctx(), c.path("name"))
}
