package access

import (
	"context"
	"crypto/rand"
	"maps"
	"regexp"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/view"
)

// token is stored under its name, so its JSON names never change.
type token struct {
	Role      view.Role `json:"role"`
	Hash      string    `json:"hash"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy string    `json:"created_by"`
}

// A name has no "@", which marks a person's address, and no ":", which marks a schedule or a webhook.
// A secret holds its token's name, so that one read finds the row.
const (
	namePattern  = `[a-z0-9][a-z0-9._-]{0,63}`
	secretPrefix = "trellis_"
)

var (
	validName   = regexp.MustCompile(`^` + namePattern + `$`)
	validSecret = regexp.MustCompile(`^` + secretPrefix + `(` + namePattern + `)_[A-Z2-7]{26,}$`)
	// reserved are the names under which the work log has those who have no named token.
	reserved = []string{view.Admin.Name, "temporal", "trellis"}
)

// tokenName reports whether a secret has the form of a named token's, and whose.
func tokenName(secret string) (string, bool) {
	if match := validSecret.FindStringSubmatch(secret); match != nil {
		return match[1], true
	}
	return "", false
}

// Named reports whether a secret has the form of a named token, which is never a host's own.
func Named(secret string) bool { return validSecret.MatchString(secret) }

// holder returns the caller whose token has this name and hash. A token that was added again has another hash.
func (g *Gate) holder(ctx context.Context, name, hash string) (view.Caller, error) {
	t, err := g.tokens.get(ctx, name, hash)
	if err != nil {
		return view.Caller{}, err
	} else if t == nil || !same(hash, t.Hash) {
		return view.Caller{}, view.Errorf(view.CodeUnauthorized, "the token %s is wrong, or has been deleted; ask an admin for a new one", name)
	}
	return view.Caller{Name: name, Role: t.Role}, nil
}

// AddToken makes a token, which every host honours at once.
func (g *Gate) AddToken(ctx context.Context, spec view.TokenSpec) (none view.NewToken, _ error) {
	switch {
	case !validName.MatchString(spec.Name):
		return none, view.Errorf(view.CodeInvalid, `%.80q cannot name a token; use up to 64 lower-case letters, digits, ".", "-" and "_", a letter or digit first`, spec.Name)
	case slices.Contains(reserved, spec.Name):
		return none, view.Errorf(view.CodeInvalid, "the name %s is reserved; choose another", spec.Name)
	case !slices.Contains(view.Roles, spec.Role):
		return none, view.Errorf(view.CodeInvalid, "unknown role %.80q; expected viewer, answerer, operator or admin", spec.Role)
	}
	secret, by := secretPrefix+spec.Name+"_"+rand.Text(), view.CallerOf(ctx).Name
	added, err := g.tokens.add(ctx, spec.Name, token{Role: spec.Role, Hash: digest(secret), CreatedAt: time.Now().UTC(), CreatedBy: by})
	if err != nil {
		return none, err
	} else if !added {
		return none, view.Errorf(view.CodeConflict, "there is already a token called %s; to replace it or change its role, delete it first", spec.Name)
	}
	g.o.Log.Info().Str("name", spec.Name).Str("role", string(spec.Role)).Str("by", by).Msg("added a token")
	return view.NewToken{Name: spec.Name, Role: spec.Role, Token: secret}, nil
}

// Tokens lists the named tokens.
func (g *Gate) Tokens(ctx context.Context) (view.TokenList, error) {
	rows, err := g.tokens.all(ctx)
	list := view.TokenList{Tokens: []view.Token{}}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		if t := rows[name]; t != nil {
			list.Tokens = append(list.Tokens, view.Token{Name: name, Role: t.Role, CreatedAt: t.CreatedAt, CreatedBy: t.CreatedBy})
		}
	}
	return list, err
}

// DeleteToken ends a token, and the sessions that it began: at once on this host, and within seconds on the others.
func (g *Gate) DeleteToken(ctx context.Context, name string) error {
	if name == view.Admin.Name {
		return view.Errorf(view.CodeConflict, "admin is the host's own token; to change it, set another TRELLIS_TOKEN or delete the file `token`, and restart")
	}
	missing := view.Errorf(view.CodeNotFound, "there is no token %.80q; `trellis tokens` lists them", name)
	if !validName.MatchString(name) {
		return missing
	}
	if found, err := g.tokens.has(ctx, name); err != nil {
		return err
	} else if !found {
		return missing
	}
	if err := g.tokens.remove(ctx, name); err != nil {
		return err
	}
	g.o.Log.Info().Str("name", name).Str("by", view.CallerOf(ctx).Name).Msg("deleted a token")
	return nil
}
