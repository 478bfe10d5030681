// Package webhook verifies the requests to workflows' webhooks, stores each as a Temporal workflow, and hands it to its handler.
package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/trellis-flow/trellis/internal/catalog/plugins"
	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/triggers"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Service takes and handles the deliveries of one namespace. It is safe for concurrent use.
type Service struct {
	triggers.Host
	catalog runs.Catalog
	plugins func() *plugins.Service
	// refusals is the log for what strangers can cause.
	refusals zerolog.Logger
	// handlers holds a place for each call of a handler.
	handlers chan struct{}
}

// maxHandlers bounds the handlers that a host runs at once, so that a burst leaves each its time limit.
const maxHandlers = 16

// New returns a Service. catalog holds the workflows of all hosts, and plugins gives the code of this one's.
func New(h triggers.Host, catalog runs.Catalog, plugins func() *plugins.Service) *Service {
	return &Service{
		Host: h, catalog: catalog, plugins: plugins, handlers: make(chan struct{}, maxHandlers),
		refusals: h.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: time.Minute}),
	}
}

// Receive returns once a request that passes its webhook's verifier is stored. It calls readBody only if the header may be right.
func (s *Service) Receive(ctx context.Context, workflow, name string, header http.Header, readBody func() ([]byte, error)) (view.Accepted, error) {
	hook, err := s.find(workflow, name)
	if err != nil {
		return view.Accepted{}, err
	}
	log := s.refusals.With().Str("workflow", workflow).Str("webhook", name).Logger()
	secret, err := s.Values.Secrets.Value(hook.Secret)
	if err == nil {
		err = Check(s.Values.Secrets, hook)
	}
	if err != nil {
		log.Error().Err(err).Msg("a delivery cannot be verified")
		return view.Accepted{}, view.Errorf(view.CodeUnavailable, "this host cannot verify the webhook's requests; its log says why")
	}
	var body []byte
	checkBody, err := schemes[hook.Scheme].verify(secret, header)
	if err == nil {
		if body, err = readBody(); err != nil {
			return view.Accepted{}, err
		}
		err = checkBody(body)
	}
	if err != nil {
		log.Warn().Err(err).Msg("a request to a webhook is refused")
		return view.Accepted{}, view.Errorf(view.CodeUnauthorized, "the request is refused, as %v", err)
	}
	return s.store(ctx, workflow, hook, header, body)
}

// find tells a stranger nothing of which workflows there are.
func (s *Service) find(workflow, name string) (wire.Webhook, error) {
	if w, ok := s.catalog.Workflow(workflow); ok && w.Description.Plugin != nil {
		hooks := w.Description.Plugin.Webhooks
		if i := slices.IndexFunc(hooks, func(h wire.Webhook) bool { return h.Name == name }); i >= 0 {
			return hooks[i], nil
		}
	}
	return wire.Webhook{}, view.Errorf(view.CodeNotFound, "there is no such webhook; its path is %sWORKFLOW/NAME, for a workflow that is registered", view.HooksPath)
}

func (s *Service) store(ctx context.Context, workflow string, hook wire.Webhook, header http.Header, body []byte) (none view.Accepted, _ error) {
	if err := s.Runs.CheckDisk(); err != nil {
		return none, s.notStored(err)
	}
	scheme := schemes[hook.Scheme]
	request := wire.WebhookRequest{ID: scheme.id(header, body), Body: body}
	request.Key = triggers.Digest(workflow, hook.Name, request.ID)
	d := protocol.Delivery{Tuning: s.Tuning, DeliveryRecord: protocol.DeliveryRecord{
		Key: request.Key, Workflow: workflow, Webhook: hook.Name, SenderID: request.ID, Status: protocol.DeliveryPending,
		Event: strings.ToValidUTF8(clip.Head(header.Get(scheme.event), 100), "\uFFFD"),
	}}
	header = s.withoutSecrets(header)
	if request.Header = header; hook.Scheme == wire.SchemeGitHub {
		request.Body = unwrapForm(header, body)
		if d.Event == "ping" {
			d.Status = protocol.DeliveryHandled
		}
	}
	raw, err := json.Marshal(request)
	if err != nil {
		return none, err
	}
	id := protocol.DeliveryPrefix + d.Key
	if d.Request, err = s.Values.Save(ctx, id, raw); err != nil {
		return none, s.notStored(err)
	}
	_, err = s.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: id, TaskQueue: protocol.TriggerQueue, StaticSummary: workflow + ": " + hook.Name,
		WorkflowIDReusePolicy:                    enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		Memo:                                     map[string]any{protocol.MemoRecord: d.DeliveryRecord},
		TypedSearchAttributes:                    temporal.NewSearchAttributes(protocol.AttrStatus.ValueSet(d.Status.Attribute())),
	}, protocol.DeliveryWorkflow, d)
	duplicate := triggers.Is[*serviceerror.WorkflowExecutionAlreadyStarted](err)
	if err != nil && !duplicate {
		return none, s.notStored(err)
	}
	s.Log.Info().Str("workflow", workflow).Str("webhook", hook.Name).Str("delivery", d.Key).Bool("duplicate", duplicate).Msg("delivery accepted")
	return view.Accepted{ID: d.Key, Duplicate: duplicate}, nil
}

// notStored keeps paths and addresses from the sender, whose log others may read.
func (s *Service) notStored(cause error) error {
	s.Log.Error().Err(fmt.Errorf("storing a delivery: %w", cause)).Msg("a delivery is refused, and must be sent again")
	return view.Errorf(view.CodeUnavailable, "the delivery could not be stored; send it again. The host's log says why")
}

func (s *Service) withoutSecrets(header http.Header) http.Header {
	header = header.Clone()
	for _, name := range credentials {
		header.Del(name)
	}
	for _, values := range header {
		for i, v := range values {
			values[i] = s.Values.Secrets.Mask(v)
		}
	}
	return header
}

// unwrapForm returns the JSON in GitHub's form encoding, and corrects the header to match. Any other body is returned as it is.
func unwrapForm(header http.Header, body []byte) []byte {
	if !strings.HasPrefix(header.Get("Content-Type"), "application/x-www-form-urlencoded") || json.Valid(body) {
		return body
	}
	form, err := url.ParseQuery(string(body))
	if err != nil || !form.Has("payload") {
		return body
	}
	header.Set("Content-Type", "application/json")
	header.Del("Content-Length")
	return []byte(form.Get("payload"))
}
