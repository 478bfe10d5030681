package apiclient

import (
	"context"
	"net/http"

	"github.com/trellis-flow/trellis/internal/view"
)

// Caller says whose token the client has. A host of the first release has only its own.
func (c *Client) Caller(ctx context.Context) (view.Caller, error) {
	caller, err := get[view.Caller](ctx, c, "/caller")
	if view.CodeOf(err) == view.CodeNotFound {
		return view.Admin, nil
	}
	return caller, err
}

// Tokens lists the named tokens.
func (c *Client) Tokens(ctx context.Context) (view.TokenList, error) {
	return get[view.TokenList](ctx, c, "/tokens")
}

// AddToken makes a named token.
func (c *Client) AddToken(ctx context.Context, spec view.TokenSpec) (view.NewToken, error) {
	return call[view.NewToken](ctx, c, http.MethodPost, "/tokens", spec)
}

// DeleteToken ends a named token, and its sessions.
func (c *Client) DeleteToken(ctx context.Context, name string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, path("tokens", name), nil)
	return err
}
