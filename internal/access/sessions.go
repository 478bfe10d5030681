package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// tokenSessionLife is how long a browser that showed a token stays signed in.
	tokenSessionLife = 30 * 24 * time.Hour
	// personSessionLife is shorter, because the provider is not asked again until it is over.
	personSessionLife = 24 * time.Hour
	// maxSessions is how many one name may have. A new one ends the oldest.
	maxSessions = 50
)

// session is stored under the digest of its id, so its JSON names never change. It holds no role: that
// comes from what began it, which is one of Seal, TokenHash and Person, and is looked up at each use.
type session struct {
	Name    string    `json:"name"`
	KeyHash string    `json:"key_hash"`
	Expires time.Time `json:"expires"`

	Seal      string  `json:"seal,omitempty"`
	TokenHash string  `json:"token_hash,omitempty"`
	Person    *person `json:"person,omitempty"`
}

// Session is what a browser keeps.
type Session struct {
	// ID goes in a cookie, which a browser also sends to the other ports of a machine.
	ID string
	// Key goes where only pages of the one origin can read it. The API changes nothing for the ID alone.
	Key  string
	Life time.Duration
}

// SignIn begins a session for whoever has a token, sent from a request's RemoteAddr. It lasts no longer than the token.
func (g *Gate) SignIn(ctx context.Context, from, token string) (Session, error) {
	pass, hash, err := g.admit(ctx, attempt{from: from, token: token, use: useSignIn}, g.o.Token)
	if err != nil {
		return Session{}, err
	}
	return g.begin(ctx, session{Name: pass.Name, TokenHash: hash}, tokenSessionLife)
}

func (g *Gate) begin(ctx context.Context, s session, life time.Duration) (Session, error) {
	made := Session{ID: rand.Text(), Key: rand.Text(), Life: life}
	s.KeyHash, s.Expires = digest(made.Key), time.Now().Add(life).UTC()
	if s.TokenHash == "" && s.Person == nil {
		s.Seal = g.seal(made.ID)
	}
	g.sweeping.Lock()
	defer g.sweeping.Unlock()
	err := g.sweep(ctx, s.Name)
	if err == nil {
		_, err = g.sessions.add(ctx, digest(made.ID), s)
	}
	if err != nil {
		g.o.Log.Error().Err(err).Msg("cannot store a session")
		return Session{}, view.Errorf(view.CodeUnavailable, "nobody can sign in, because the blob store fails: %s; the command line still works with the host's own token", blob.Cause(err))
	}
	return made, nil
}

// seal ties a session to the host's own token. The store lacks the id, so a reader of it cannot test guesses at the token.
func (g *Gate) seal(id string) string {
	mac := hmac.New(sha256.New, []byte(g.o.Token))
	mac.Write([]byte(id))
	return hex.EncodeToString(mac.Sum(nil))
}

// sweep removes the sessions that have expired, and makes room for one more of a name.
func (g *Gate) sweep(ctx context.Context, name string) error {
	rows, err := g.sessions.all(ctx)
	if err != nil {
		return err
	}
	var ended, own []string
	for hash, s := range rows {
		if s == nil || time.Now().After(s.Expires) {
			ended = append(ended, hash)
		} else if s.Name == name {
			own = append(own, hash)
		}
	}
	slices.SortFunc(own, func(a, b string) int { return rows[a].Expires.Compare(rows[b].Expires) })
	for _, hash := range append(ended, own[:max(0, len(own)+1-maxSessions)]...) {
		if err := g.sessions.remove(ctx, hash); err != nil {
			return err
		}
	}
	return nil
}

// Resume admits the caller whose session has this id. If there are keys, one of them must be the session's.
func (g *Gate) Resume(ctx context.Context, id string, keys []string) (Pass, error) {
	caller, err := g.signedIn(ctx, id, keys)
	return Pass{caller, func(ctx context.Context) error {
		_, err := g.signedIn(ctx, id, nil)
		return err
	}}, err
}

func (g *Gate) signedIn(ctx context.Context, id string, keys []string) (nobody view.Caller, _ error) {
	ended, hash := view.Errorf(view.CodeUnauthorized, "the session has ended; sign in again"), digest(id)
	s, err := g.sessions.get(ctx, hash, hash)
	switch {
	case err != nil:
		return nobody, err
	case s == nil || time.Now().After(s.Expires):
		return nobody, ended
	case len(keys) > 0 && !slices.ContainsFunc(keys, func(key string) bool { return same(digest(key), s.KeyHash) }):
		return nobody, view.Errorf(view.CodeUnauthorized, "the key is not that of the session; sign in again")
	case s.TokenHash != "":
		return g.holder(ctx, s.Name, s.TokenHash)
	case s.Person != nil:
		if role := g.roleOf(s.Name, *s.Person); role != "" {
			return view.Caller{Name: s.Name, Role: role}, nil
		}
	case same(g.seal(id), s.Seal):
		return view.Admin, nil
	}
	return nobody, ended
}

// SignOut ends a session, if there is one with this id: at once on this host, and within seconds on the others.
func (g *Gate) SignOut(ctx context.Context, id string) error {
	return g.sessions.remove(ctx, digest(id))
}
