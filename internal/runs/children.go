package runs

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/trellis-flow/trellis/internal/clip"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// SyncChild starts a child run, or brings it its parent's orders. It may be repeated. Its errors are the host's.
func (s *Service) SyncChild(ctx context.Context, sync machine.Sync) (machine.Synced, error) {
	if s.o.Serving != nil {
		select {
		case <-s.o.Serving:
		case <-ctx.Done():
			return machine.Synced{}, ctx.Err()
		}
	}
	absent := machine.Gone(sync.Child)
	if sync.Call != nil {
		var err error
		absent.Refused, err = s.startChild(ctx, sync)
		switch {
		case absent.Refused != nil: // it may have been started when it still could be
		case is[*serviceerror.WorkflowExecutionAlreadyStarted](err):
			absent = machine.Gone(sync.Child)
		default:
			return machine.Synced{}, err
		}
	}
	for {
		e, err := s.locate(ctx, sync.Child)
		if missing(err) || (err == nil && e.deletion != "") {
			return absent, nil
		} else if err != nil {
			return machine.Synced{}, err
		}
		orders := protocol.Orders{Parent: sync.Parent}
		if sync.Parent.Awaited {
			s.equip(&orders.Host, e)
		}
		if e.open() {
			if err := s.o.Client.SignalWorkflow(ctx, e.run, e.id, protocol.SignalOrders, orders); !is[*serviceerror.NotFound](err) {
				return machine.Synced{}, err
			}
			continue
		}
		m, err := s.copyFinal(ctx, e)
		if err != nil {
			return machine.Synced{}, err
		}
		if m.Obey(orders.Parent, orders.Host, time.Now().UTC()); m.Finished() {
			return machine.Synced{Report: new(m.Report())}, nil
		}
		// The next round finds out whether it was this call that reopened it.
		if err := s.unlessDeleted(ctx, e, func() error { return s.reopen(ctx, e, m) }); err != nil {
			return machine.Synced{}, err
		}
	}
}

// startChild says why the call is refused, if it is.
func (s *Service) startChild(ctx context.Context, sync machine.Sync) (*wire.ChildResult, error) {
	call := sync.Call
	input, err := s.o.Values.Load(ctx, sync.Parent.Run(), call.Input)
	if err != nil {
		return nil, err
	}
	if s.o.FindCalled != nil {
		err = s.o.FindCalled(ctx, sync.Workflow, call.Workflow)
	}
	var checked machine.Submission
	if err == nil {
		checked, err = s.check(ctx, call.Workflow, view.Submission{ID: sync.Child, Input: input, Title: call.Title, Workspace: call.Dir, Fresh: sync.Fresh})
	}
	code := view.CodeOf(err)
	if _, served := s.o.Catalog.Workflow(sync.Workflow); code == view.CodeNotFound && !served { // its host may be away with both
		return nil, fmt.Errorf("neither workflow %s nor %s is registered", sync.Workflow, call.Workflow)
	}
	if slices.Contains([]view.Code{view.CodeNotFound, view.CodeInvalid, view.CodeInvalidInput, view.CodeTooLarge}, code) {
		if code == view.CodeTooLarge {
			code = view.CodeInvalidInput
		}
		return &wire.ChildResult{Code: string(code), Message: clip.Head(err.Error(), 2000)}, nil
	} else if err != nil {
		return nil, err
	}
	if len(sync.Parent.Ancestors) > 1 {
		receipt, err := s.command(ctx, sync.Parent.Ancestors[0], machine.Command{Verb: machine.Enlist, Run: sync.Child})
		if receipt.Refusal != "" {
			return &wire.ChildResult{Code: machine.CodeLimit, Message: receipt.Message}, nil
		} else if err != nil && !missing(err) {
			return nil, err
		}
	}
	checked.Parent, checked.Fork, checked.By = &sync.Parent, sync.Fork, wire.ByRun(sync.Parent.Run())
	checked.RootBy = sync.Person
	if err = s.clearLeftovers(ctx, checked.ID); err == nil {
		_, _, err = s.launch(ctx, checked)
	}
	return nil, err
}

// TellParent delivers a child's report. A parent that has ended takes it in an execution of its own, so that its cost stays whole.
func (s *Service) TellParent(ctx context.Context, call protocol.ReportCall) error {
	for {
		if err := s.o.Client.SignalWorkflow(ctx, call.Parent, "", protocol.SignalReport, call.Report); !is[*serviceerror.NotFound](err) {
			return err
		}
		e, err := s.locate(ctx, call.Parent)
		if missing(err) || (err == nil && e.deletion != "") {
			return nil
		} else if err != nil {
			return err
		} else if e.open() {
			continue
		}
		m, err := s.copyFinal(ctx, e)
		if err != nil || !m.Hear(call.Report) {
			return err
		}
		if err := s.unlessDeleted(ctx, e, func() error { return s.reopen(ctx, e, m) }); err != nil {
			return err
		}
	}
}

// childrenTerm selects at least a run's children.
func childrenTerm(parent string) string {
	return "WorkflowId STARTS_WITH '" + machine.ChildPrefix(parent) + "'"
}

func childOf(m machine.Summary, parent string) bool {
	return m.Parent != nil && m.Parent.Run() == parent
}

func ancestors(m machine.Summary) []string {
	if m.Parent == nil {
		return nil
	}
	return m.Parent.Ancestors
}

// listChildren returns the ids of a run's children that Temporal's lists have, of those that a term selects.
func (s *Service) listChildren(ctx context.Context, parent, term string) (ids []string, _ error) {
	for row, err := range s.rows(ctx, term+" AND "+childrenTerm(parent), maxPage) {
		if err != nil {
			return nil, err
		}
		if childOf(row.summary, parent) {
			ids = append(ids, row.run)
		}
	}
	return ids, nil
}
