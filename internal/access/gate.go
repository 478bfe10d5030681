// Package access decides who a caller is: by the host's own token, by a named token, or by a browser's session,
// which a token or single sign-on began. Named tokens and sessions are in the blob store, so all hosts agree on them.
//
// It refuses with a *view.Error.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// longToken is the length of a generated token. One that is as long is taken to be beyond guessing.
	longToken = 26
	// recheckInterval is how often a request that is under way has its caller checked again.
	recheckInterval = time.Second
)

// Options configure a Gate.
type Options struct {
	// Token is the host's own, and MetricsToken the one that is good for metrics only. An empty one admits nobody.
	Token, MetricsToken string
	Store               blob.Tables
	// OIDC is nil without single sign-on. Secrets has its client's secret.
	OIDC    *settings.OIDC
	Secrets *secret.Set
	Log     zerolog.Logger
}

// Gate admits callers. It is safe for concurrent use.
type Gate struct {
	o        Options
	tokens   *table[token]
	sessions *table[session]
	guesses  *throttle
	provider provider
	// sweeping is held while old sessions are removed.
	sweeping sync.Mutex
}

// New does no I/O.
func New(o Options) *Gate {
	return &Gate{
		o: o, guesses: newThrottle(),
		tokens: newTable[token](o.Store, ".tokens", o.Log), sessions: newTable[session](o.Store, ".sessions", o.Log),
	}
}

// Reveals reports whether text holds one of the host's own tokens, which an operator chose and so may look like any word.
func (g *Gate) Reveals(text string) bool {
	return slices.ContainsFunc([]string{g.o.Token, g.o.MetricsToken}, func(token string) bool { return token != "" && strings.Contains(text, token) })
}

// Pass is a caller who has been admitted.
type Pass struct {
	view.Caller
	// check fails once what admitted the caller is gone. It is nil for the host's own tokens, which last as long as the process.
	check func(context.Context) error
}

// Check fails if the pass has been withdrawn since the caller was admitted.
func (p Pass) Check(ctx context.Context) error {
	if p.check == nil {
		return nil
	}
	return p.check(ctx)
}

// Watch returns a context that also ends within seconds of the pass being withdrawn, with the refusal as its cause.
func (p Pass) Watch(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	if p.check != nil {
		go func() {
			for clock.Sleep(ctx, recheckInterval) == nil {
				if err := p.check(ctx); err != nil {
					cancel(err)
				}
			}
		}()
	}
	return ctx, func() { cancel(nil) }
}

// BearerToken returns the token in a request's Authorization header, and whether that has the scheme Bearer.
func BearerToken(r *http.Request) (string, bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", false
	}
	return token, true
}

// Admit checks the host's own token or a named one, sent from a request's RemoteAddr.
func (g *Gate) Admit(ctx context.Context, from, token string) (Pass, error) {
	pass, _, err := g.admit(ctx, attempt{from: from, token: token, use: useAPI}, g.o.Token)
	return pass, err
}

// AdmitToMetrics is Admit, except that it takes the metrics token too.
func (g *Gate) AdmitToMetrics(ctx context.Context, from, token string) error {
	_, _, err := g.admit(ctx, attempt{from: from, token: token, use: useMetrics}, g.o.Token, g.o.MetricsToken)
	return err
}

const whereToken = "the token is the host's TRELLIS_TOKEN, or else the file `token` in its data directory, or one from `trellis tokens add`"

// ErrNoToken returns the refusal of a request that shows nothing.
func ErrNoToken() error {
	return view.Errorf(view.CodeUnauthorized, "this needs the header `Authorization: Bearer TOKEN`; "+whereToken)
}

// admit returns the hash of a named token, or none for one of own. Only a token that could
// have been guessed waits for the throttle, so that a guesser cannot lock the others out.
func (g *Gate) admit(ctx context.Context, a attempt, own ...string) (_ Pass, hash string, _ error) {
	if a.token = strings.TrimSpace(a.token); a.token == "" {
		return Pass{}, "", ErrNoToken()
	}
	isOwn := false
	for _, token := range own {
		isOwn = same(a.token, token) || isOwn
	}
	if isOwn && len(a.token) >= longToken {
		return Pass{Caller: view.Admin}, "", nil
	}
	wrong := error(view.Errorf(view.CodeUnauthorized, "the token is wrong; "+whereToken))
	if name, ok := tokenName(a.token); ok {
		hash = digest(a.token)
		caller, err := g.holder(ctx, name, hash)
		if view.CodeOf(err) != view.CodeUnauthorized {
			return Pass{caller, func(ctx context.Context) error {
				_, err := g.holder(ctx, name, hash)
				return err
			}}, hash, err
		}
		wrong = err
	}
	if err := g.guesses.try(a, isOwn, time.Now()); err != nil {
		return Pass{}, "", err
	} else if !isOwn {
		return Pass{}, "", wrong
	}
	return Pass{Caller: view.Admin}, "", nil
}

// digest is what is stored of a secret. Each is random and long, so a slow hash would add nothing.
func digest(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// same compares digests, so that the time it takes tells nothing of what is wanted, not even its length. Nothing is the same as "".
func same(given, wanted string) bool {
	return subtle.ConstantTimeCompare([]byte(digest(given)), []byte(digest(wanted))) == 1 && wanted != ""
}
