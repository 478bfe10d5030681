// Package notify tells people, through chat servers and other webhooks, of runs that need them or have ended.
//
// A channel's URL may hold a secret, so it is in no error, history or reply.
package notify

import (
	"cmp"
	"net/url"
	"slices"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/triggers"
)

// The values of format.
const (
	formatJSON  = "json"
	formatSlack = "slack"
)

// channel is a [notify.NAME] row of this host.
type channel struct {
	protocol.Channel
	url, format string
	// signer is nil for a channel whose messages are not signed.
	signer *standardwebhooks.Webhook
}

// read returns a row's channel, which is sound if it has no problems.
func read(name string, row settings.Channel, secrets *secret.Set) (c channel, problems triggers.Problems) {
	problems.CheckName(name)
	c = channel{Channel: protocol.Channel{Name: name, Workflows: row.Workflows}, url: row.URL, format: cmp.Or(row.Format, formatJSON)}
	var err error
	key, what := "url", "must be"
	if row.URLSecret != "" {
		key, what = "url_secret", "the secret "+row.URLSecret+" must be"
		c.url, err = secrets.Value(row.URLSecret)
	}
	switch u, malformed := url.Parse(c.url); {
	case (row.URL == "") == (row.URLSecret == ""):
		problems.Add("", "give either url_secret, which names a secret, or url")
	case err != nil && !validSecretName(row.URLSecret): // it may be the URL itself
		problems.Add(key, "must be the name of a secret in [secrets], not a URL")
	case err != nil:
		problems.Add(key, "%v", err)
	case malformed != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https"):
		problems.Add(key, "%s a URL that starts with https:// or http://", what)
	}
	if c.format != formatJSON && c.format != formatSlack {
		problems.Add("format", "must be slack or json, not %q", c.format)
	}
	if row.Sign != "" {
		value, err := secrets.Value(row.Sign)
		if err == nil {
			c.signer, err = triggers.Signer(row.Sign, value)
		}
		if err != nil {
			problems.Add("sign", "%v", err)
		}
	}
	usual := []machine.NoticeType{machine.NoticeQuestion, machine.NoticeFailed, machine.NoticeBudget}
	if row.On == nil {
		c.On = usual
	}
	for _, event := range row.On {
		if c.On = append(c.On, machine.NoticeType(event)); !slices.Contains(append(usual, machine.NoticeCompleted), machine.NoticeType(event)) {
			problems.Add("on", "unknown event %q; use question, failed, budget or completed", event)
		}
	}
	if row.Workflows != nil && len(row.Workflows) == 0 {
		problems.Add("workflows", "is empty; name some, or leave the key out for all")
	}
	return c, problems
}

func validSecretName(name string) bool { return url.QueryEscape(name) == name }

// Check returns all that is wrong with a row, except for workflows that do not exist.
func Check(name string, row settings.Channel, secrets *secret.Set) triggers.Problems {
	_, problems := read(name, row, secrets)
	return problems
}
