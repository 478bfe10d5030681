package access

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
)

// person is what a session keeps of single sign-on, besides the address that is its name.
type person struct {
	Issuer   string   `json:"issuer"`
	ClientID string   `json:"client_id"`
	Groups   []string `json:"groups,omitempty"`
}

// roleOf returns the highest role that today's settings give a person, or "".
func (g *Gate) roleOf(address string, p person) view.Role {
	set := g.o.OIDC
	if set == nil || set.Issuer != p.Issuer || set.ClientID != p.ClientID {
		return ""
	}
	role := set.People[address]
	for _, group := range p.Groups {
		if given := set.Groups[group]; role == "" || given.Allows(role) {
			role = given
		}
	}
	return role
}

// claims is what a provider says of a person.
type claims struct {
	Email string `json:"email"`
	// Verified is a boolean or, from some providers, a string.
	Verified any    `json:"email_verified"`
	Groups   groups `json:"groups"`
}

// name returns the verified address. The other claims that name people are theirs to edit.
func (c claims) name() (string, error) {
	if c.Verified != true && c.Verified != "true" {
		return "", fmt.Errorf("%w: the provider does not say that it has verified the address %.200q", ReasonUnverified, c.Email)
	} else if !settings.IsAddress(c.Email) {
		return "", fmt.Errorf("%w: %+.200q is not a plain e-mail address in ASCII", ReasonUnverified, c.Email)
	}
	return strings.ToLower(c.Email), nil
}

// groups is a list, which some providers give as a string if it has one item.
type groups []string

func (g *groups) UnmarshalJSON(text []byte) error {
	if text[0] == '"' {
		text = fmt.Appendf(nil, "[%s]", text)
	}
	return json.Unmarshal(text, (*[]string)(g))
}
