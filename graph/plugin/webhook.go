package plugin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/flow"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Delivery is a request to a webhook that has passed its [Verifier].
type Delivery struct {
	// ID is the sender's id for the delivery, or else the SHA-256 of Body.
	ID string
	// Header is without credentials and signatures.
	Header http.Header
	// Body is as it was sent, except that of GitHub's form encoding it is the JSON inside.
	Body []byte
}

// Verifier says how a webhook's sender proves that it knows a secret of the host's [secrets] table.
type Verifier struct {
	scheme wire.Scheme
	secret string
}

// GitHub checks the signature in X-Hub-Signature-256. A ping is acknowledged, and does not reach the handler.
func GitHub(secret string) Verifier { return Verifier{wire.SchemeGitHub, secret} }

// GitLab checks the secret token in X-Gitlab-Token.
func GitLab(secret string) Verifier { return Verifier{wire.SchemeGitLab, secret} }

// StandardWebhooks checks webhook-signature, and that webhook-timestamp is within five minutes. The secret is base64, after an optional "whsec_".
func StandardWebhooks(secret string) Verifier { return Verifier{wire.SchemeStandardWebhooks, secret} }

// Bearer checks the header "Authorization: Bearer SECRET". A sender names its delivery in Idempotency-Key.
func Bearer(secret string) Verifier { return Verifier{wire.SchemeBearer, secret} }

// Webhook declares an entrance at POST /hooks/WORKFLOW/NAME, which needs no token of the API's.
//
// The host stores a delivery before it replies, and drops one whose ID it has seen in 30 days. It then calls handle
// until that succeeds, for a day, unless the error is [graph.NonRetryable]. Deliveries are handled in no particular order.
//
// handle may be called more than once for a delivery. Its nth call of [Submit] or [Signal] takes effect only once, so make them in a fixed order.
func Webhook(name string, verifier Verifier, handle func(context.Context, Delivery) error, options ...Option) graph.Part {
	d := declare(wire.CallWebhook, "webhook "+name, handle != nil, options)
	d.name(name)
	if d.verifier = verifier; verifier.secret == "" {
		d.report(`it needs a verifier that names a secret, such as plugin.GitHub("FORGE")`)
	}
	d.run = func(ctx context.Context, call wire.PluginCall) (wire.PluginReply, error) {
		in := call.Delivery
		h := &handling{trigger: wire.Trigger{Webhook: name, Delivery: in.Key}}
		err := handle(context.WithValue(ctx, handlingKey{}, h), Delivery{ID: in.ID, Header: in.Header, Body: in.Body})
		if err == nil || ctx.Err() != nil {
			return wire.PluginReply{Runs: h.reached()}, err
		}
		return wire.PluginReply{Runs: h.reached(), Final: flow.IsFinal(err), Failure: clip.Head(d.subject+" failed: "+err.Error(), maxFailure)}, nil
	}
	return d.part()
}

// maxReached bounds the runs that a delivery names.
const maxReached = 20

type handlingKey struct{}

// handling is one call of a webhook's handler. It is nil in any other function.
type handling struct {
	trigger wire.Trigger

	mu    sync.Mutex
	calls int
	runs  []string
}

func handlingOf(ctx context.Context) *handling {
	h, _ := ctx.Value(handlingKey{}).(*handling)
	return h
}

// nextID returns the id of the next Submit or Signal, which is the same in every try.
func (h *handling) nextID() string {
	if h == nil {
		return ""
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.calls++
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%s %d", h.trigger.Delivery, h.calls)))
}

func (h *handling) reach(run string) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.runs) < maxReached && !slices.Contains(h.runs, run) {
		h.runs = append(h.runs, run)
	}
}

func (h *handling) reached() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.runs)
}

// ErrEnded is wrapped by the error for a signal to a run that has ended. It is [graph.NonRetryable].
var ErrEnded = flow.Final(errors.New("the run has ended"))

// Signal sends a value to the [graph.Await] of a key, in a run of the plugin's workflow or a descendant of one.
// A run keeps a signal that it does not await yet. For any other run, the error wraps [ErrNoRun].
// It is held to the caller's role as [Submit] is.
func Signal(ctx context.Context, runID, key string, value any) error {
	h := handlingOf(ctx)
	q := wire.PluginQuery{Kind: wire.QuerySignal, Run: runID, Key: key, ID: h.nextID()}
	if err := wire.CheckKey(key); err != nil {
		return flow.Final(fmt.Errorf("the signal was not sent: %w", err))
	}
	if value != nil {
		var err error
		if q.Input, err = schema.Encode(value); err != nil {
			return fmt.Errorf("encoding the signal's value: %w", err)
		}
	}
	answer, err := query(ctx, q)
	if err != nil {
		return err
	}
	if h.reach(runID); answer.Ended {
		return fmt.Errorf("signal %q to run %s: %w", key, runID, ErrEnded)
	}
	return nil
}
