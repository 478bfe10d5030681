package workflows

import (
	"strconv"

	"go.temporal.io/sdk/workflow"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// courier is the execution of a delivery's workflow.
type courier struct {
	loop
	protocol.Delivery
	// stop cancels the tries that are under way. It is nil if there are none.
	stop workflow.CancelFunc
	// again says that an operator has asked for a try now.
	again bool
}

// delivery has a webhook's handler take one request, and then stays open until its id may be forgotten.
func delivery(ctx workflow.Context, d protocol.Delivery) error {
	c := &courier{loop: newLoop(ctx), Delivery: d}
	onSignal(&c.loop, protocol.SignalRetry, func(struct{}) {
		if c.again = true; c.stop != nil {
			c.stop()
		}
	})
	forget := workflow.GetInfo(ctx).WorkflowStartTime.Add(protocol.DeliveryMemory)
	for published := d.Status; ; {
		if c.again && c.stop == nil && c.Status != protocol.DeliveryHandled {
			c.again, c.Status, c.Handled, published = false, protocol.DeliveryPending, protocol.Handled{}, ""
			c.Retries++
		}
		if c.Status != published {
			published = c.Status
			if err := c.publish(); err != nil {
				return err
			}
		}
		if c.Status == protocol.DeliveryPending && c.stop == nil {
			c.handle()
		}
		if workflow.Now(ctx).Before(forget) {
			c.wakeAt(forget)
		} else if c.idle() {
			break
		}
		if err := c.await(); err != nil {
			return err
		}
		c.receive()
	}
	return c.housekeeping(protocol.ForgetDelivery, "delete what it has stored", c.Key).Get(c.ctx, nil)
}

func (c *courier) handle() {
	ctx, stop := workflow.WithCancel(workflow.WithActivityOptions(c.ctx, workflow.ActivityOptions{
		Summary:             "webhook " + c.Webhook,
		TaskQueue:           protocol.WorkflowQueue(c.Workflow),
		StartToCloseTimeout: unbounded,
		HeartbeatTimeout:    c.Tuning.Heartbeat,
		WaitForCancellation: true,
		RetryPolicy:         retryForADay(),
	}))
	c.stop = stop
	future := workflow.ExecuteActivity(ctx, protocol.HandleDelivery, c.Delivery)
	c.mustFinish(future, func() {
		stop()
		if err := future.Get(c.ctx, &c.Handled); err != nil {
			c.Handled = protocol.Handled{Tries: protocol.MaxTries, Error: cause(err)}
		}
		if c.stop, c.Status = nil, protocol.DeliveryHandled; c.Error != "" {
			c.Status = protocol.DeliveryFailed
		}
		if c.Status == protocol.DeliveryFailed && !c.again {
			c.mustFinish(c.housekeeping(protocol.Announce, "notify of: failed", []machine.Notice{{
				Type: machine.NoticeFailed, Key: workflow.GetInfo(c.ctx).WorkflowExecution.RunID + " " + strconv.Itoa(c.Retries),
				Workflow: c.Workflow, Trigger: wire.Trigger{Webhook: c.Webhook, Delivery: c.Key}, Error: c.Error,
			}}), func() {})
		}
	})
}

func (c *courier) publish() error {
	if err := workflow.UpsertTypedSearchAttributes(c.ctx, protocol.AttrStatus.ValueSet(c.Status.Attribute())); err != nil {
		return err
	}
	return workflow.UpsertMemo(c.ctx, map[string]any{protocol.MemoRecord: c.DeliveryRecord})
}
