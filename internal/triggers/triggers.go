// Package triggers holds what schedules, webhooks and notifications have in common. Each has a package below it.
package triggers

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/rs/zerolog"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/runs"
	"github.com/trellis-flow/trellis/internal/view"
)

// Host is what all three work with.
type Host struct {
	ID        string
	Client    client.Client
	Namespace string
	Runs      *runs.Service
	Values    blob.Values
	Tuning    protocol.Tuning
	// Acts reports whether some host polls protocol.TriggerQueue, as far as this one knows.
	Acts func() bool
	Log  zerolog.Logger
}

// CheckActs refuses a request that would wait for a host that acts on triggers.
func (h Host) CheckActs() error {
	if h.Acts() {
		return nil
	}
	return view.Errorf(view.CodeConflict, "this server was started by another command, and acts on no schedules or deliveries; use `trellis serve`")
}

// Problem is a mistake in one key of a row, or with no Key in the row as a whole.
type Problem struct{ Key, Text string }

// Problems gathers the mistakes in a row.
type Problems []Problem

// Add notes a mistake.
func (p *Problems) Add(key, format string, args ...any) {
	*p = append(*p, Problem{key, fmt.Sprintf(format, args...)})
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)

// ValidName reports whether a schedule or a channel may have a name, which becomes a part of ids and task queues.
func ValidName(name string) bool { return validName.MatchString(name) }

// CheckName notes a name that is not valid.
func (p *Problems) CheckName(name string) {
	if !ValidName(name) {
		p.Add("", "a name is up to 64 ASCII letters, digits, dashes and underscores, and starts with a letter or a digit")
	}
}

// Digest returns an id that stands for some texts.
func Digest(texts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", texts)))
}

// Is reports whether err wraps an E.
func Is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// Gone reports whether Temporal has no such workflow or schedule.
func Gone(err error) bool { return Is[*serviceerror.NotFound](err) }

// unclaimedAfter is how long a try may wait for a host before that is worth saying.
const unclaimedAfter = 30 * time.Second

// Pending returns how a workflow's one activity has fared so far. unclaimed is the error for one that no host takes.
func Pending(found *workflowservice.DescribeWorkflowExecutionResponse, unclaimed string) (tries view.Tries) {
	for _, a := range found.GetPendingActivities() {
		tries = view.Tries{Count: int(a.GetAttempt()) - 1, Error: a.GetLastFailure().GetMessage()}
		if a.GetLastFailure().GetTimeoutFailureInfo() != nil {
			tries.Error = protocol.LostHost
		}
		if next := a.GetNextAttemptScheduleTime(); next != nil {
			tries.Next = next.AsTime()
		} else if a.GetState() == enums.PENDING_ACTIVITY_STATE_SCHEDULED && time.Since(a.GetScheduledTime().AsTime()) > unclaimedAfter {
			tries.Error = unclaimed
		}
	}
	return tries
}

// Describe returns the current execution of a workflow, and reads its record.
func (h Host) Describe(ctx context.Context, id string, record any) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	described, err := h.Client.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return nil, err
	}
	found := described.RawResponse
	return found, h.Runs.Memo(ctx, found.GetWorkflowExecutionInfo().GetMemo(), protocol.MemoRecord, record)
}

// Open reports whether a workflow is running, or is just then going on in a new execution.
func Open(found *workflowservice.DescribeWorkflowExecutionResponse) bool {
	status := found.GetWorkflowExecutionInfo().GetStatus()
	return status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING || status == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
}

// Signer returns what signs and verifies Standard Webhooks with the value of a secret.
func Signer(name, value string) (*standardwebhooks.Webhook, error) {
	signer, err := standardwebhooks.NewWebhook(value)
	if err != nil {
		return nil, fmt.Errorf("the secret %s is not base64, as Standard Webhooks need; make one with: echo whsec_$(openssl rand -base64 32)", name)
	}
	return signer, nil
}
