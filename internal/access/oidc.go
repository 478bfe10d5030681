package access

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"
)

const (
	// providerTimeout bounds each request to the provider.
	providerTimeout = 10 * time.Second
	// discoveryLife is how long the provider's description of itself is used.
	discoveryLife = time.Hour
)

// Reason says why single sign-on failed. It goes into a URL, and the sign-in screen has the words for it.
type Reason string

// The reasons.
const (
	// ReasonExpired is for a callback that this browser did not begin, or that has been used.
	ReasonExpired Reason = "expired"
	// ReasonDenied says that the provider would not sign the person in.
	ReasonDenied     Reason = "denied"
	ReasonUnverified Reason = "unverified"
	ReasonNoRole     Reason = "no_role"
	// ReasonProvider is for a provider that is out of reach, or whose reply does not hold up.
	ReasonProvider Reason = "provider"
	ReasonNoOIDC   Reason = "no_oidc"
)

// Error makes a Reason what a failure wraps.
func (r Reason) Error() string { return string(r) }

// provider is what the issuer has said of itself. It is first asked when someone signs in, so a host starts without it.
type provider struct {
	asking singleflight.Group

	mu    sync.Mutex
	known *oidc.Provider
	at    time.Time
}

func withClient(ctx context.Context) context.Context {
	return oidc.ClientContext(ctx, &http.Client{Timeout: providerTimeout})
}

func (p *provider) discover(ctx context.Context, issuer string) (*oidc.Provider, error) {
	p.mu.Lock()
	known, fresh := p.known, time.Since(p.at) < discoveryLife
	p.mu.Unlock()
	if fresh {
		return known, nil
	}
	result, err, _ := p.asking.Do("", func() (any, error) { return oidc.NewProvider(withClient(context.WithoutCancel(ctx)), issuer) })
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.known, _ = result.(*oidc.Provider)
	p.at = time.Now()
	return p.known, nil
}

// HasOIDC reports whether people can use single sign-on.
func (g *Gate) HasOIDC() bool { return g.o.OIDC != nil }

func (g *Gate) client(ctx context.Context, callback string) (*oidc.Provider, *oauth2.Config, error) {
	set := g.o.OIDC
	if set == nil {
		return nil, nil, fmt.Errorf("%w: the settings have no [oidc]", ReasonNoOIDC)
	}
	p, err := g.provider.discover(ctx, set.Issuer)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: asking %s to describe itself: %w", ReasonProvider, set.Issuer, err)
	}
	c := &oauth2.Config{ClientID: set.ClientID, Endpoint: p.Endpoint(), RedirectURL: callback, Scopes: []string{oidc.ScopeOpenID, "email"}}
	if set.ClientSecret != "" {
		if c.ClientSecret, err = g.o.Secrets.Value(set.ClientSecret); err != nil {
			return nil, nil, fmt.Errorf("%w: %w", ReasonProvider, err)
		}
	}
	// Some providers give groups only for this scope, and others refuse a scope that they do not know.
	var offers struct {
		Scopes []string `json:"scopes_supported"`
	}
	if len(set.Groups) > 0 && p.Claims(&offers) == nil && slices.Contains(offers.Scopes, "groups") {
		c.Scopes = append(c.Scopes, "groups")
	}
	return p, c, nil
}

// StartOIDC returns where to send a browser, and the secret that the browser must
// bring to callback. No host keeps anything meanwhile, so any of them can finish. Its error wraps a Reason.
func (g *Gate) StartOIDC(ctx context.Context, callback string) (location, secret string, _ error) {
	_, c, err := g.client(ctx, callback)
	if err != nil {
		return "", "", err
	}
	state, nonce, verifier := rand.Text(), rand.Text(), oauth2.GenerateVerifier()
	return c.AuthCodeURL(state, oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), state + "." + nonce + "." + verifier, nil
}

// FinishOIDC begins a session for the person whom the provider has sent back with a query.
// Its error wraps a Reason, unless the session cannot be stored.
func (g *Gate) FinishOIDC(ctx context.Context, callback, secret string, query url.Values) (none Session, _ error) {
	state, rest, _ := strings.Cut(secret, ".")
	nonce, verifier, _ := strings.Cut(rest, ".")
	if !same(query.Get("state"), state) {
		return none, fmt.Errorf("%w: the state is not the one that this browser was given", ReasonExpired)
	} else if code := query.Get("error"); code != "" {
		return none, fmt.Errorf("%w: the provider says %.200q", ReasonDenied, code+": "+query.Get("error_description"))
	}
	p, c, err := g.client(ctx, callback)
	if err != nil {
		return none, err
	}
	ctx = withClient(ctx)
	grant, err := c.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok && refusal.ErrorCode == "invalid_grant" {
		return none, fmt.Errorf("%w: %w", ReasonExpired, err)
	} else if err != nil {
		return none, fmt.Errorf("%w: redeeming the code: %w", ReasonProvider, err)
	}
	said, err := g.claimsOf(ctx, p, grant, nonce)
	if err != nil {
		return none, fmt.Errorf("%w: %w", ReasonProvider, err)
	}
	name, err := said.name()
	if err != nil {
		return none, err
	}
	who := person{Issuer: g.o.OIDC.Issuer, ClientID: c.ClientID, Groups: said.Groups}
	if g.roleOf(name, who) == "" {
		return none, fmt.Errorf("%w: [oidc.roles] has neither %s nor any of the groups %q", ReasonNoRole, name, who.Groups)
	}
	return g.begin(ctx, session{Name: name, Person: &who}, personSessionLife)
}

// claimsOf verifies the ID token. Where that leaves out what is needed, as some providers' do, it asks for the rest.
func (g *Gate) claimsOf(ctx context.Context, p *oidc.Provider, grant *oauth2.Token, nonce string) (said claims, _ error) {
	raw, _ := grant.Extra("id_token").(string)
	id, err := p.Verifier(&oidc.Config{ClientID: g.o.OIDC.ClientID}).Verify(ctx, raw)
	if err != nil {
		return said, fmt.Errorf("checking the ID token: %w", err)
	} else if !same(id.Nonce, nonce) {
		return said, errors.New("the ID token's nonce is not the one that this browser was given")
	} else if err := id.Claims(&said); err != nil {
		return said, fmt.Errorf("reading the ID token: %w", err)
	}
	lacksAddress := said.Email == "" || said.Verified == nil
	if p.UserInfoEndpoint() == "" || !lacksAddress && (said.Groups != nil || len(g.o.OIDC.Groups) == 0) {
		return said, nil
	}
	var more claims
	info, err := p.UserInfo(ctx, oauth2.StaticTokenSource(grant))
	if err != nil {
		return said, fmt.Errorf("asking for the user's details: %w", err)
	} else if err := info.Claims(&more); err != nil {
		return said, fmt.Errorf("reading the user's details: %w", err)
	} else if info.Subject != id.Subject {
		return said, errors.New("the user's details are not those of the ID token's subject")
	}
	if lacksAddress { // both from one place, or one address could be taken as verified for another
		said.Email, said.Verified = more.Email, more.Verified
	}
	if said.Groups == nil {
		said.Groups = more.Groups
	}
	return said, nil
}
