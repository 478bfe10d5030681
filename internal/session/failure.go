package session

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/coder/acp-go-sdk"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/session/acpclient"
	"github.com/trellis-flow/trellis/internal/wire"
)

// unknownError is an interruption that does not look like an outage, so it is retried only a few times.
type unknownError struct{ error }

// codeAuthRequired is ACP's error for an agent that is not logged in.
const codeAuthRequired = -32000

// errOverflow marks the end of a session whose context can take no more.
var errOverflow = errors.New("the context is full")

func overflowf(format string, args ...any) error {
	return errors.Join(stopf(wire.StopMaxTokens, format, args...), errOverflow)
}

// ACP has no codes for what goes wrong at a provider, so these read the agents' own words.
var (
	turnsPattern   = regexp.MustCompile(`(?i)reached maximum number of turns`)
	budgetPattern  = regexp.MustCompile(`(?i)reached maximum budget`)
	contextPattern = regexp.MustCompile(`(?i)prompt is too long|input is too long|context[ _]?(window|length)[ _]?exceeded|` +
		`exceeds the (context window|maximum number of tokens)|out of room in the model's context|maximum context length`)
	policyPattern = regexp.MustCompile(`(?i)invalid[ _]prompt|violat\w+ (our|the|its) usage polic`)
	accessPattern = regexp.MustCompile(`(?i)\b40[13]\b|unauthori[sz]ed|unauthenticated|authentication|authenticate|` +
		`invalid[ _-](x-)?api[ _-]key|api[ _-]key (is )?(not valid|invalid|missing)|incorrect api key|credit balance|run /login`)
	outagePattern = regexp.MustCompile(`(?i)\b(408|429|5\d\d)\b|overloaded|high demand|rate[ _-]?limit|too many requests|quota|exhausted|` +
		`(usage|your|session|weekly|hour|spend) limit|shared budget|out of (extra )?usage|server[ _]error|unavailable|` +
		`gateway|timed out|timeout|connect|network|socket|fetch failed|error sending request|ECONN|ENOTFOUND|EAI_AGAIN`)
	// noticePattern is how a provider's notice begins when an agent passes it off as prose.
	// Case and punctuation matter: a model's report of its work may begin with the same words.
	noticePattern = regexp.MustCompile(`^\s*(API Error( \([^)\n]*\))?: |Claude( AI)? usage limit reached[|.]|` +
		`You('|’| ha)ve (hit|reached|exceeded) your [\w'’ -]{0,30}(limit|quota|budget)|You('|’| a)re out of (extra )?usage|` +
		`You exceeded your current quota|Prompt is too long\s*($|[·∙])|` +
		`((\d+-hour|Weekly|Session|Usage|Claude( AI)? usage) limit reached|Credit balance is too low|Invalid API key)\.?\s*($|[·∙]))`)
)

// maxNotice is the length past which a message is taken for the model's own, however it begins.
const maxNotice = 600

// errorInText returns the provider's error if that is what the last message is.
func (r *reply) errorInText(usage *acp.Usage) error {
	generated := r.called == 0 && r.text == "" && usage != nil && usage.OutputTokens > 0
	if generated || len(r.message) > maxNotice || !noticePattern.Match(r.message) {
		return nil
	}
	return classify(&acp.RequestError{Message: strings.TrimSpace(string(r.message))})
}

// classify tells an outage, which is a plain error, from a *stopError and an unknownError.
func classify(e *acp.RequestError) error {
	var data struct {
		Kind string `json:"errorKind"`
	}
	_ = json.Unmarshal(e.Data, &data) // other agents put other things there
	text := describe(e)
	access := stopf(wire.StopSetup, "the agent has no access to its model; check its key, login and account: %s", text)
	outage := outageError{text}
	among := func(kinds ...string) bool { return slices.Contains(kinds, data.Kind) }
	switch {
	case turnsPattern.MatchString(text):
		return limitf(wire.StopMaxTurns, "the session reached its MaxTurns: %s", text)
	case budgetPattern.MatchString(text):
		return limitf(wire.StopMaxCost, "the session reached its MaxCostUSD: %s", text)
	case contextPattern.MatchString(text) || among("context_exhausted"):
		return overflowf("the model's context is full; Spec.HandoffAt has a new session go on before that: %s", text)
	case policyPattern.MatchString(text):
		return stopf(wire.StopRefusal, "the provider refused the prompt: %s", text)
	case e.Code == codeAuthRequired || e.Code == 401 || e.Code == 403 ||
		among("authentication_failed", "oauth_org_not_allowed", "account_on_hold", "verification_required", "billing_error", "cloud_credential_error"):
		return access
	case among("model_not_found") || e.Code == 404:
		return stopf(wire.StopSetup, "the provider does not know the model; check the spec's Model: %s", text)
	case among("max_output_tokens"):
		return stopf(wire.StopMaxTokens, "the model reached its token limit: %s", text)
	case among("rate_limit", "overloaded", "server_error", "transport_lost", "worker_shutdown") || e.Code == 429 || e.Code >= 500:
		return outage
	case among("invalid_request") || e.Code == 400 || e.Code == -32601 || e.Code == -32602 || e.Code == -32002:
		return stopf(wire.StopError, "the agent failed: %s", text)
	case accessPattern.MatchString(text):
		return access
	case outagePattern.MatchString(text):
		return outage
	}
	return unknownError{fmt.Errorf("the agent failed: %s", text)}
}

// failureIn returns the failure that Codex reports beside the end of a turn, if it does.
func failureIn(meta acp.Meta) error {
	var jetbrains struct {
		Air struct {
			SessionFailure struct {
				Category, Severity, Title string
				Actions                   []string
			}
		}
	}
	_ = meta.Get("jetbrains", &jetbrains) // most have no such key
	f := jetbrains.Air.SessionFailure
	if f.Severity != "error" {
		return nil
	}
	kind := map[string]string{"connection": "transport_lost", "access": "authentication_failed", "limit": "rate_limit", "request": "invalid_request"}[f.Category]
	if f.Category == "limit" && slices.Contains(f.Actions, "new_session") {
		kind = "context_exhausted"
	}
	e := &acp.RequestError{Message: f.Title}
	if kind != "" {
		e.Data = encode(map[string]string{"errorKind": kind})
	}
	return classify(e)
}

func (j *job) notLoggedIn(said string) error {
	return stopf(wire.StopSetup, "the agent has no access to its model (%s); %s", said, cmp.Or(j.launch.NotLoggedIn, "check its key, login and account"))
}

func describe(e *acp.RequestError) string {
	text := e.Message
	if len(e.Data) > 0 && string(e.Data) != "null" {
		text += " " + string(e.Data)
	}
	return clip.Head(text, 1500)
}

func (j *job) promptFailure(err error) error {
	if e, ok := errors.AsType[*acp.RequestError](err); ok {
		return classify(e)
	}
	if errors.Is(err, acpclient.ErrClosed) {
		_, exit := j.exitError()
		return exit
	}
	if errors.Is(err, acpclient.ErrDamaged) {
		return unknownError{err}
	}
	return stopf(wire.StopError, "%v", err)
}

// openFailure explains an error from before the first prompt. The agent's own refusal ends the session for reason.
func (j *job) openFailure(err error, reason wire.StopReason, doing string) error {
	if e, ok := errors.AsType[*acp.RequestError](err); ok {
		if e.Code == codeAuthRequired {
			return j.notLoggedIn(describe(e))
		}
		return stopf(reason, "%s: %s", doing, describe(e))
	}
	switch {
	case errors.Is(err, acpclient.ErrLineTooLong):
		return stopf(wire.StopError, "%s: %v", doing, err)
	case errors.Is(err, acpclient.ErrClosed):
		killed, exit := j.exitError()
		if !killed && j.progress.SessionID == "" {
			return stopf(wire.StopSetup, "%s: %v", doing, exit)
		}
		return unknownError{fmt.Errorf("%s: %w", doing, exit)}
	case errors.As(err, new(*stopError)):
		return err
	}
	return unknownError{fmt.Errorf("%s: %w", doing, err)}
}

// exitError describes an agent that has closed its connection, and says whether a signal ended it.
func (j *job) exitError() (killed bool, _ error) {
	text := "the agent closed its output without answering"
	if exit := j.agent.Exit(); exit != nil {
		const signalled = 128 // which a sandbox adds to the number of the signal
		text, killed = fmt.Sprintf("the agent died (%v)", exit), !exit.Exited() || j.box != nil && exit.ExitCode() > signalled
	}
	if tail := j.agent.Stderr(); tail != "" {
		text += "; its stderr ended with: " + tail
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.invalidLine != "" {
		text += fmt.Sprintf("; its stdout had %q, which is not an Agent Client Protocol message", j.invalidLine)
	}
	return killed, errors.New(text)
}
