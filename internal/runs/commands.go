package runs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// Act carries out an operator's command, reopening the run if it has ended and the command allows it.
func (s *Service) Act(ctx context.Context, id string, c machine.Command) (view.Acted, error) {
	receipt, err := s.command(ctx, id, c)
	if err != nil {
		return view.Acted{}, err
	}
	s.o.Log.Info().Str("run", id).Str("verb", string(c.Verb)).Str("task", receipt.Task).Str("by", actor(ctx)).Msg("operator's command")
	run, err := s.Get(ctx, id)
	if run.ID != "" { // an input or output that cannot be read must not pass for the command's failure
		err = nil
	}
	return view.Acted{Run: run, TaskID: receipt.Task, Retried: receipt.Retried, Warning: receipt.Message}, err
}

// ActOnce is Act for a command that its caller may repeat. With the same id, the same command only gets the first one's outcome again.
func (s *Service) ActOnce(ctx context.Context, run, id string, c machine.Command) (view.Acted, error) {
	if id != "" {
		if err := checkID(id); err != nil {
			return view.Acted{}, view.Errorf(view.CodeInvalid, "id must be spelt like a run's: %v", err)
		}
		c.Nonce = fmt.Sprintf("%s %s %s %s %t", id, c.Verb, c.Task, c.Node, c.AcceptLoss)
	}
	return s.Act(ctx, run, c)
}

func (s *Service) command(ctx context.Context, id string, c machine.Command) (machine.Receipt, error) {
	if err := checkEditable(c.Title, c.BudgetUSD); err != nil {
		return machine.Receipt{}, err
	}
	e, err := s.locate(ctx, id)
	if err != nil {
		return machine.Receipt{}, err
	}
	c.Nonce, c.By = cmp.Or(c.Nonce, rand.Text()), cmp.Or(c.By, actor(ctx))
	if c.Verb == machine.Enlist {
		c.Limits = &s.o.Limits
	}
	if slices.Contains([]machine.Verb{machine.Rerun, machine.RetryTask, machine.RetrySay, machine.RetryRun, machine.MoveTask}, c.Verb) {
		if err := checkWorktree(e); err != nil {
			return machine.Receipt{}, err
		}
		if d := s.equip(&c, e); d != nil && c.Verb == machine.MoveTask {
			if err := s.checkMove(ctx, id, d, c); err != nil {
				return machine.Receipt{}, err
			}
		}
	}
	receipt, err := s.deliver(ctx, e, message{
		signal: protocol.SignalCommand, nonce: c.Nonce,
		body: func(e *execution) any { return protocol.Command{Command: c, Execution: e.id} },
		closed: func(e *execution) error {
			m, err := s.copyFinal(ctx, e)
			if err == nil {
				if _, repeated := m.Receipt(c.Nonce); repeated {
					return nil
				}
				err = refusal(m.Apply(c, time.Now().UTC()), view.CodeInvalid)
			}
			return s.unlessDeleted(ctx, e, func() error {
				if err != nil {
					return err
				}
				return s.reopen(ctx, e, m)
			})
		},
	})
	if err != nil {
		return receipt, err
	}
	return receipt, refusal(receipt, view.CodeInvalid)
}

// equip gives a command that may reopen a run the host's limits and graph. It returns the workflow, if that is registered.
func (s *Service) equip(c *machine.Command, e *execution) *wire.Description {
	c.Limits = &s.o.Limits
	w, ok := s.o.Catalog.Workflow(e.summary.Workflow)
	if ok {
		c.Graph = &w.Description.Graph
	}
	return w.Description
}

func refusal(r machine.Receipt, invalid view.Code) error {
	switch r.Refusal {
	case "":
		return nil
	case machine.NotFound:
		return view.Errorf(view.CodeNotFound, "%s", r.Message)
	case machine.Forbidden:
		return view.Errorf(view.CodeForbidden, "%s", r.Message)
	case machine.Invalid:
		return view.Errorf(invalid, "%s", r.Message)
	default:
		return view.Errorf(view.CodeConflict, "%s", r.Message)
	}
}

// message is a signal whose outcome its sender must know.
type message struct {
	signal string
	body   func(*execution) any
	nonce  string
	// closed stands in for the signal when the run's execution has closed.
	closed func(*execution) error
}

// deliver sends m until the run has a receipt for it. Temporal accepts a signal that
// loses a race, so only the receipt tells; the nonce makes a repeat harmless.
func (s *Service) deliver(ctx context.Context, e *execution, m message) (machine.Receipt, error) {
	if err := s.CheckDisk(); err != nil {
		return machine.Receipt{}, err
	}
	select {
	case s.senders <- struct{}{}:
		defer func() { <-s.senders }()
	case <-ctx.Done():
		return machine.Receipt{}, ctx.Err()
	}
	find := func(f *final) *machine.Receipt {
		if r, ok := f.Receipt(m.nonce); ok {
			return &r
		}
		return nil
	}
	for {
		var err error
		if e.open() {
			err = s.o.Client.SignalWorkflow(ctx, e.run, e.id, m.signal, m.body(e))
		} else {
			err = m.closed(e)
		}
		if err != nil && !is[*serviceerror.NotFound](err) {
			return machine.Receipt{}, err
		}
		var receipt *machine.Receipt
		if receipt, e, err = read(ctx, s, e.run, find, protocol.QueryReceipt, m.nonce); err != nil {
			return machine.Receipt{}, err
		}
		if receipt != nil {
			s.Changed(e.run)
			return *receipt, nil
		}
		if err := clock.Sleep(ctx, retryDelay); err != nil {
			return machine.Receipt{}, err
		}
	}
}

// reopen starts the execution after e from m, which is a copy of its state.
// If another caller has done so first, it changes nothing and returns nil.
func (s *Service) reopen(ctx context.Context, e *execution, m *machine.Machine) error {
	if !m.Finished() {
		if err := s.Pools.restart(ctx, m.Pool); err != nil {
			return err
		}
	}
	request, err := s.successor(ctx, e, m)
	if err != nil {
		return err
	}
	if current, err := s.locate(ctx, e.run); err != nil || current.id != e.id {
		return err
	}
	if _, err = s.o.Client.WorkflowService().StartWorkflowExecution(ctx, request); err != nil && !is[*serviceerror.WorkflowExecutionAlreadyStarted](err) {
		return fmt.Errorf("reopening run %s: %w", e.run, err)
	}
	return nil
}

// copyFinal returns the state in which e closed, as a machine that may be changed.
func (s *Service) copyFinal(ctx context.Context, e *execution) (*machine.Machine, error) {
	f, err := s.final(ctx, e)
	if err != nil {
		return nil, err
	}
	state, err := copyState(f.State)
	if err != nil {
		return nil, err
	}
	m, err := machine.Restore(state)
	if err == nil {
		m.Upgrade(machine.Format)
	}
	return m, err
}

func copyState(from *machine.State) (state *machine.State, _ error) {
	raw, err := schema.Encode(from)
	if err == nil {
		err = json.Unmarshal(raw, &state)
	}
	return state, err
}

// successor is the request that starts the execution after e. Its request id is e's id, so
// Temporal takes a rival's start for a repeat, even if the successor has closed again by then.
// The SDK has no way to set that id.
func (s *Service) successor(ctx context.Context, e *execution, m *machine.Machine) (*workflowservice.StartWorkflowExecutionRequest, error) {
	input, err := s.encode(ctx, e.run, protocol.Start{State: m.State, Tuning: s.o.Tuning})
	if err != nil {
		return nil, err
	}
	summary := m.Summary()
	memo, err := s.encode(ctx, e.run, summary)
	if err != nil {
		return nil, err
	}
	attributes := map[string]*commonpb.Payload{}
	for key, value := range temporal.NewSearchAttributes(protocol.Attributes(summary)...).GetUntypedValues() {
		payload, err := s.encode(ctx, e.run, value)
		if err != nil {
			return nil, err
		}
		payload.Metadata["type"] = []byte(key.GetValueType().String())
		attributes[key.GetName()] = payload
	}
	return &workflowservice.StartWorkflowExecutionRequest{
		Namespace: s.o.Temporal.Namespace, WorkflowId: e.run, RequestId: e.id, Identity: s.o.Identity,
		WorkflowType:          &commonpb.WorkflowType{Name: protocol.RunWorkflow},
		TaskQueue:             &taskqueuepb.TaskQueue{Name: protocol.SharedQueue, Kind: enums.TASK_QUEUE_KIND_NORMAL},
		WorkflowIdReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		Input:                 &commonpb.Payloads{Payloads: []*commonpb.Payload{input}},
		Memo:                  &commonpb.Memo{Fields: map[string]*commonpb.Payload{protocol.MemoSummary: memo}},
		SearchAttributes:      &commonpb.SearchAttributes{IndexedFields: attributes},
	}, nil
}
