package view

import (
	"context"
	"slices"
)

// Role says what a caller may do. Each may do all that those before it in [Roles] may.
type Role string

// The roles.
const (
	RoleViewer   Role = "viewer"
	RoleAnswerer Role = "answerer"
	RoleOperator Role = "operator"
	RoleAdmin    Role = "admin"
)

// Roles lists the roles from the lowest.
var Roles = []Role{RoleViewer, RoleAnswerer, RoleOperator, RoleAdmin}

// Allows reports whether r may do what needs the other role. An unknown role allows nothing, and is allowed to nobody.
func (r Role) Allows(needed Role) bool {
	rank := slices.Index(Roles, needed)
	return rank >= 0 && slices.Index(Roles, r) >= rank
}

// Caller is who makes a request.
type Caller struct {
	// Name is a token's, or the e-mail address of someone who used single sign-on.
	Name string `json:"name"`
	Role Role   `json:"role"`
}

// Admin is whoever has the host's own token, and a program that embeds the host.
var Admin = Caller{Name: "admin", Role: RoleAdmin}

type callerKey struct{}

// WithCaller returns a context in which c acts.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

// CallerOf returns who acts in ctx, or the zero Caller if it is the host itself.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}
