package webhook

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/trellis-flow/trellis/internal/secret"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/wire"
)

// A verifier does what it can with a request's header, so that a stranger's body is seldom read. What it returns checks the body.
type verifier func(secret string, h http.Header) (checkBody func([]byte) error, _ error)

// scheme is one sender's convention.
type scheme struct {
	verify verifier
	// ids holds the headers that may have a delivery's id, and event the one that says what happened.
	ids   []string
	event string
}

const (
	gitHubSignature = "X-Hub-Signature-256"
	gitLabToken     = "X-Gitlab-Token"
	idempotencyKey  = "Idempotency-Key"
)

// credentials are left out of a stored request.
var credentials = []string{"Authorization", "Proxy-Authorization", "Cookie", gitLabToken, gitHubSignature, "X-Hub-Signature", standardwebhooks.HeaderWebhookSignature}

// GitLab's X-Gitlab-Event-UUID is no id: the events that one event sets off share it.
var schemes = map[wire.Scheme]scheme{
	wire.SchemeGitHub:           {verifyGitHub, []string{"X-GitHub-Delivery"}, "X-GitHub-Event"},
	wire.SchemeGitLab:           {verifyGitLab, []string{idempotencyKey, standardwebhooks.HeaderWebhookID}, "X-Gitlab-Event"},
	wire.SchemeStandardWebhooks: {verifyStandard, []string{standardwebhooks.HeaderWebhookID}, ""},
	wire.SchemeBearer:           {verifyBearer, []string{idempotencyKey, standardwebhooks.HeaderWebhookID}, ""},
}

// Check says why a host with these secrets could never take a webhook's deliveries. A secret that is only not set passes.
func Check(secrets *secret.Set, h wire.Webhook) error {
	value, err := secrets.Value(h.Secret)
	switch {
	case schemes[h.Scheme].verify == nil:
		return fmt.Errorf("this host does not know the verifier %q; upgrade Trellis", h.Scheme)
	case !secrets.Has(h.Secret):
		return err
	case err == nil && h.Scheme == wire.SchemeStandardWebhooks:
		_, err = triggers.Signer(h.Secret, value)
		return err
	}
	return nil
}

var errMismatch = errors.New("its signature does not match; the sender and the host have different secrets, or something between them changed the body")

func verifyGitHub(secret string, h http.Header) (func([]byte) error, error) {
	digits, ok := strings.CutPrefix(h.Get(gitHubSignature), "sha256=")
	given, err := hex.DecodeString(digits)
	if !ok || err != nil || len(given) != sha256.Size {
		return nil, errors.New("it has no signature in " + gitHubSignature + "; give the sender's webhook the secret")
	}
	return func(body []byte) error {
		mac := hmac.New(sha256.New, []byte(secret))
		if mac.Write(body); !hmac.Equal(given, mac.Sum(nil)) {
			return errMismatch
		}
		return nil
	}, nil
}

func verifyGitLab(secret string, h http.Header) (func([]byte) error, error) {
	return verifyToken(secret, h.Get(gitLabToken), gitLabToken)
}

func verifyBearer(secret string, h http.Header) (func([]byte) error, error) {
	kind, token, _ := strings.Cut(h.Get("Authorization"), " ")
	if !strings.EqualFold(kind, "Bearer") {
		token = ""
	}
	return verifyToken(secret, strings.TrimSpace(token), "`Authorization: Bearer`")
}

// verifyToken compares digests, so that the time it takes tells nothing of the secret, not even its length.
func verifyToken(secret, token, header string) (func([]byte) error, error) {
	if given, wanted := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(secret)); !hmac.Equal(given[:], wanted[:]) {
		return nil, errors.New("it does not have the webhook's secret in " + header)
	}
	return func([]byte) error { return nil }, nil
}

func verifyStandard(secret string, h http.Header) (func([]byte) error, error) {
	signer, err := triggers.Signer("", secret)
	if err != nil {
		return nil, err
	}
	switch err := signer.Verify(nil, h); {
	case errors.Is(err, standardwebhooks.ErrMessageTooOld), errors.Is(err, standardwebhooks.ErrMessageTooNew):
		return nil, errors.New("its webhook-timestamp is more than five minutes from this host's clock")
	case err != nil && !errors.Is(err, standardwebhooks.ErrNoMatchingSignature):
		return nil, errors.New("it needs the headers webhook-id, webhook-timestamp and webhook-signature")
	}
	return func(body []byte) error {
		if signer.VerifyIgnoringTimestamp(body, h) != nil {
			return errMismatch
		}
		return nil
	}, nil
}

// maxID bounds a sender's id, in bytes. A longer one stands by its hash.
const maxID = 200

func (s scheme) id(h http.Header, body []byte) (id string) {
	for _, name := range s.ids {
		id = cmp.Or(id, h.Get(name))
	}
	if id == "" {
		return fmt.Sprintf("%x", sha256.Sum256(body))
	} else if len(id) > maxID || strings.ToValidUTF8(id, "") != id {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))
	}
	return id
}
