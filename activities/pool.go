package activities

import (
	"context"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"

	"github.com/trellis-flow/trellis/internal/protocol"
)

func tellPool(ctx context.Context, call protocol.PoolCall) (execution string, err error) {
	execution = activity.GetInfo(ctx).WorkflowExecution.RunID
	if call.Request.Execution != execution {
		return execution, nil
	}
	err = activity.GetClient(ctx).SignalWorkflow(ctx, protocol.PoolID(call.Pool), "", protocol.SignalDemand, call.Request)
	if gone(err) {
		if call.Request.Leaving {
			return execution, nil
		}
		return "", fmt.Errorf("pool %s is not running; set its capacity, or restart the host, to bring it back", call.Pool)
	}
	return execution, err
}

func checkLeases(ctx context.Context, check protocol.LeaseCheck) (ended []string, err error) {
	for _, e := range check.Executions {
		d, err := activity.GetClient(ctx).DescribeWorkflow(ctx, e.Run, e.ID)
		if gone(err) {
			ended = append(ended, e.ID)
			continue
		}
		if err != nil {
			return nil, err
		}
		switch info := d.RawResponse.GetWorkflowExecutionInfo(); info.GetStatus() {
		case enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, enumspb.WORKFLOW_EXECUTION_STATUS_PAUSED:
		case enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED, enumspb.WORKFLOW_EXECUTION_STATUS_TIMED_OUT,
			enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW:
			// Its attempts run on until a heartbeat finds that out, or fails to arrive; or its successor is about to take over.
			if time.Since(info.GetCloseTime().AsTime()) > check.Tuning.Heartbeat {
				ended = append(ended, e.ID)
			}
		default:
			ended = append(ended, e.ID)
		}
	}
	return ended, nil
}
