package settings

import (
	"errors"
	"net/netip"
	"regexp"
	"strings"

	"github.com/trellis-flow/trellis/internal/view"
)

// OIDC is the [oidc] table.
type OIDC struct {
	// ClientSecret names a secret. It is empty for a client that has none.
	Issuer, ClientID, ClientSecret string
	// People has the highest role of each e-mail address, in lower case, and Groups that of each group.
	People, Groups map[string]view.Role
}

var address = regexp.MustCompile("^[A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]{1,64}@[A-Za-z0-9.-]{1,253}$")

// IsAddress reports whether text is an e-mail address that can name a person. It must be
// ASCII, since other letters can look like those, or turn into them in lower case.
func IsAddress(text string) bool { return address.MatchString(text) }

func (s *Settings) oidcTable(d *document, top fields) field {
	return func(value any) error {
		o := &OIDC{People: map[string]view.Role{}, Groups: map[string]view.Role{}}
		roles := fields{}
		for _, role := range view.Roles {
			roles[string(role)] = o.members(role)
		}
		known := fields{
			"issuer": issuer(&o.Issuer), "client_id": text(&o.ClientID), "client_secret": nameOfSecret(&o.ClientSecret, d),
			"roles": func(value any) error {
				d.apply([]string{"oidc", "roles"}, value, roles, nil)
				return nil
			},
		}
		switch key := []string{"oidc"}; {
		case !d.apply(key, value, known, top):
		case o.Issuer == "" || o.ClientID == "":
			d.report(key, "[oidc] needs an issuer and a client_id")
		case len(o.People)+len(o.Groups) == 0:
			d.report(key, `[oidc] gives nobody a role; add [oidc.roles], with a line such as admin = ["ana@example.com", "group:platform"]`)
		default:
			s.OIDC = o
		}
		return nil
	}
}

func (o *OIDC) members(role view.Role) field {
	return func(value any) error {
		var members []string
		if err := list(&members)(value); err != nil {
			return err
		}
		for _, member := range members {
			into, name := o.People, strings.ToLower(member)
			if group, ok := strings.CutPrefix(member, "group:"); ok && group != "" {
				into, name = o.Groups, group
			} else if !IsAddress(member) || strings.HasPrefix(member, "*@") {
				return mustBe(member, `whole e-mail addresses and groups, such as "ana@example.com" or "group:platform"`)
			}
			if !into[name].Allows(role) {
				into[name] = role
			}
		}
		return nil
	}
}

// issuer is kept as it is written, since the provider's own spelling must match it, a last slash too.
func issuer(into *string) field {
	return func(value any) error {
		*into, _ = asText(value)
		if u, ok := plainURL(*into); ok {
			ip, _ := netip.ParseAddr(u.Hostname())
			if u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost") {
				return nil
			}
		}
		return errors.New("must be a URL that starts with https://, or http:// on loopback, and has no query or password")
	}
}

// nameOfSecret never quotes its value, which may be the secret itself.
func nameOfSecret(into *string, d *document) field {
	return func(value any) error {
		*into, _ = asText(value)
		if secrets, _ := d.values["secrets"].(map[string]any); secrets[*into] == nil {
			return errors.New("must be the name of a secret in [secrets], and not the secret itself")
		}
		return nil
	}
}
