package webhook

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/trellis-flow/trellis/internal/wire"
)

func header(pairs ...string) http.Header {
	h := http.Header{}
	for pair := range slices.Chunk(pairs, 2) {
		h.Set(pair[0], pair[1])
	}
	return h
}

// verdict says whether a request is refused by its header or by its body, or is taken.
func verdict(scheme wire.Scheme, secret, body string, h http.Header) string {
	checkBody, err := schemes[scheme].verify(secret, h)
	switch {
	case err != nil:
		return "header"
	case checkBody([]byte(body)) != nil:
		return "body"
	}
	return "taken"
}

// The values are those of GitHub's page "Validating webhook deliveries".
func TestGitHub(t *testing.T) {
	const secret, body, digits = "It's a Secret to Everybody", "Hello, World!", "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
	for signature, want := range map[string]string{
		"sha256=" + digits: "taken", "sha256=" + strings.Repeat("0", 64): "body",
		"": "header", digits: "header", "sha1=" + digits: "header", "sha256=": "header", "sha256=" + digits[:62]: "header",
	} {
		assert.Equal(t, want, verdict(wire.SchemeGitHub, secret, body, header("X-Hub-Signature-256", signature)), signature)
	}
	signed := header("X-Hub-Signature-256", "sha256="+digits)
	assert.Equal(t, "body", verdict(wire.SchemeGitHub, secret, body+"\n", signed))
	assert.Equal(t, "body", verdict(wire.SchemeGitHub, secret+".", body, signed))
}

// The values are those with which the Standard Webhooks project tests its libraries.
func TestStandardWebhooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const secret, body, signature = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw", `{"test": 2432232314}`, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
		try := func(body string, changes ...string) string {
			pairs := []string{"webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek", "webhook-timestamp", "1614265330", "webhook-signature", signature}
			return verdict(wire.SchemeStandardWebhooks, secret, body, header(append(pairs, changes...)...))
		}
		sent := time.Unix(1614265330, 0)
		time.Sleep(time.Until(sent.Add(-6 * time.Minute)))
		assert.Equal(t, "header", try(body), "from the future")
		time.Sleep(10 * time.Minute)
		assert.Equal(t, "taken", try(body))
		assert.Equal(t, "taken", try(body, "webhook-signature", "v1,b2xk "+signature), "while a key is being replaced")
		assert.Equal(t, "body", try(body+" "))
		assert.Equal(t, "body", try(body, "webhook-id", "another"))
		assert.Equal(t, "body", try(body, "webhook-timestamp", "1614265331"))
		assert.Equal(t, "header", try(body, "webhook-signature", ""))
		time.Sleep(2 * time.Minute)
		assert.Equal(t, "header", try(body), "a replay")
	})
}

func TestTokens(t *testing.T) {
	for _, c := range []struct {
		scheme            wire.Scheme
		name, value, want string
	}{
		{wire.SchemeGitLab, "X-Gitlab-Token", "s3cret", "taken"}, {wire.SchemeGitLab, "X-Gitlab-Token", "s3cre", "header"},
		{wire.SchemeGitLab, "Authorization", "Bearer s3cret", "header"}, {wire.SchemeBearer, "Authorization", "bearer s3cret", "taken"},
		{wire.SchemeBearer, "Authorization", "Basic s3cret", "header"}, {wire.SchemeBearer, "Authorization", "Bearer ", "header"},
	} {
		assert.Equal(t, c.want, verdict(c.scheme, "s3cret", "", header(c.name, c.value)), c)
	}
}

func TestIDs(t *testing.T) {
	const ofBody = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	id := func(scheme wire.Scheme, pairs ...string) string {
		return schemes[scheme].id(header(pairs...), []byte("abc"))
	}
	assert.Equal(t, "k", id(wire.SchemeGitLab, "Idempotency-Key", "k", "X-Gitlab-Event-UUID", "shared"))
	assert.Equal(t, ofBody, id(wire.SchemeGitLab, "X-Gitlab-Event-UUID", "shared"))
	assert.Equal(t, ofBody, id(wire.SchemeGitHub, "Idempotency-Key", "k"))
	assert.Len(t, id(wire.SchemeGitHub, "X-GitHub-Delivery", strings.Repeat("x", 5000)), 64)
}
