package runs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
)

// Temporal lets a closed execution have one successor; see Service.successor. A deletion claims
// that place with a workflow that never runs, so that no host can reopen the run meanwhile.
const (
	claimWorkflow = "trellis.Deletion"
	claimQueue    = "trellis-deletions"
	// claimMemo names the run's last execution.
	claimMemo = "execution"
	// claimTimeout closes the claim of a host that died. Deleting the run again takes it up.
	claimTimeout = 5 * time.Minute
)

// claimOf returns the ids of a claim and of the execution before it, or none for any other workflow.
func claimOf(found *client.WorkflowExecutionDescription) (claim, last string) {
	info := found.RawResponse.GetWorkflowExecutionInfo()
	if info.GetType().GetName() != claimWorkflow || protocol.Converter().FromPayload(info.GetMemo().GetFields()[claimMemo], &last) != nil {
		return "", ""
	}
	return info.GetExecution().GetRunId(), last
}

// claim stops a run, as often as it is reopened, until it has been claimed. It returns the last execution.
func (s *Service) claim(ctx context.Context, id string) (*execution, error) {
	for {
		e, err := s.locate(ctx, id)
		switch {
		case missing(err):
			return s.leftClaim(ctx, id)
		case err != nil || e.deletion != "":
			return e, err
		case e.open():
			if len(s.gauges(ctx, e)) > 0 { // a lost host's last figures are there only while the run is open
				s.keepCosts(ctx, e)
			}
			err = s.stop(ctx, e)
		default:
			err = s.startClaim(ctx, e)
		}
		if err != nil && !is[*serviceerror.NotFound](err) && !is[*serviceerror.WorkflowExecutionAlreadyStarted](err) {
			return nil, fmt.Errorf("deleting run %s: %w", id, err)
		}
	}
}

// leftClaim returns what is known of a run whose deletion was cut short after its history had gone.
// If only the claim is left, it discards that, which frees the id.
func (s *Service) leftClaim(ctx context.Context, id string) (*execution, error) {
	if validID.MatchString(id) {
		if found, err := s.o.Client.DescribeWorkflow(ctx, id, ""); err == nil {
			if claim, last := claimOf(found); claim != "" && !s.tombstones.hasNow(ctx, claim) {
				return &execution{run: id, id: last, started: found.WorkflowStartTime, deletion: claim}, nil
			} else if claim != "" {
				return nil, cmp.Or(s.discard(ctx, id, claim), errNoRun(id))
			}
		}
	}
	return nil, errNoRun(id)
}

// release is the last step of a deletion, which has deleted those executions.
func (s *Service) release(ctx context.Context, e *execution, executions ...string) error {
	if err := s.tombstones.add(ctx, tombstone{Run: e.run, Executions: append(executions, e.deletion), At: time.Now().UTC()}); err != nil {
		return err
	}
	return s.discard(ctx, e.run, e.deletion)
}

func (s *Service) startClaim(ctx context.Context, e *execution) error {
	last, err := protocol.Converter().ToPayload(e.id)
	if err != nil {
		return err
	}
	_, err = s.o.Client.WorkflowService().StartWorkflowExecution(ctx, &workflowservice.StartWorkflowExecutionRequest{
		Namespace: s.o.Temporal.Namespace, WorkflowId: e.run, RequestId: e.id, Identity: s.o.Identity,
		WorkflowType:             &commonpb.WorkflowType{Name: claimWorkflow},
		TaskQueue:                &taskqueuepb.TaskQueue{Name: claimQueue, Kind: enums.TASK_QUEUE_KIND_NORMAL},
		WorkflowIdReusePolicy:    enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		WorkflowExecutionTimeout: durationpb.New(claimTimeout),
		Memo:                     &commonpb.Memo{Fields: map[string]*commonpb.Payload{claimMemo: last}},
	})
	return err
}

// unlessDeleted calls reopen for a closed execution. If a deletion wins, it takes back what reopen has done.
func (s *Service) unlessDeleted(ctx context.Context, e *execution, reopen func() error) error {
	deleting := view.Errorf(view.CodeConflict, "run %s is being deleted; if that was cut short, finish it with `trellis rm %[1]s`", e.run)
	if e.deletion != "" {
		return deleting
	}
	failure := reopen()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	deleted := s.tombstones.hasNow(ctx, e.id)
	current, err := s.locate(ctx, e.run)
	switch {
	case missing(err) && deleted, err == nil && current.deletion != "":
		return errors.Join(errNoRun(e.run), s.o.Values.Delete(ctx, e.run)) // the state that was to start the successor
	case err == nil && deleted && current.summary.Created.Equal(e.summary.Created):
		// The successor came so late that the claim had gone too, so it is deleted in its turn.
		return errors.Join(errNoRun(e.run), s.delete(ctx, e.run, losers{}, nil))
	}
	return failure
}
