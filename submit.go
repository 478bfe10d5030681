package trellis

import (
	"context"
	"fmt"
	"iter"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
)

// SubmitOption adjusts a submission.
type SubmitOption struct{ apply func(*view.Submission) }

// WithID chooses a run's id. Submitting with the same id again returns the same run.
func WithID(id string) SubmitOption { return SubmitOption{func(s *view.Submission) { s.ID = id }} }

// WithTitle gives a run a title for lists.
func WithTitle(title string) SubmitOption {
	return SubmitOption{func(s *view.Submission) { s.Title = title }}
}

// InWorkspace sets the directory in which a run's agents work. The default is the host's working directory.
func InWorkspace(dir string) SubmitOption {
	return SubmitOption{func(s *view.Submission) { s.Workspace = dir }}
}

// WithBudget pauses a run once its agents have cost this many US dollars.
func WithBudget(usd float64) SubmitOption {
	return SubmitOption{func(s *view.Submission) { s.BudgetUSD = &usd }}
}

// Fresh makes a step chain start new sessions, where it would continue those of earlier runs.
func Fresh() SubmitOption { return SubmitOption{func(s *view.Submission) { s.Fresh = true }} }

// InWorktree gives a run a git worktree and a branch of its own, from the HEAD of its workspace.
func InWorktree() SubmitOption { return SubmitOption{func(s *view.Submission) { s.Worktree = true }} }

// Handle refers to a run. It comes from [Server.Submit] or [Server.Handle].
type Handle struct {
	// ID is the run's id, in the REST API and in Temporal.
	ID string

	server *Server
}

// Handle returns the handle of a run that exists. If none has the id, its methods give ErrNotFound.
func (s *Server) Handle(id string) *Handle { return &Handle{ID: id, server: s} }

// Submit starts a run, and returns once that is durable. input is encoded as
// JSON and is the start node's payload; nil is none. If it does not fit, the
// error wraps ErrInput and nothing is started. The run is by "admin".
func (s *Server) Submit(ctx context.Context, workflow string, input any, options ...SubmitOption) (*Handle, error) {
	var submission view.Submission
	for _, o := range options {
		if o.apply != nil {
			o.apply(&submission)
		}
	}
	if input != nil {
		raw, err := schema.Encode(input)
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInput, err)
		}
		submission.Input = raw
	}
	var run view.Run
	err := s.whileServing(ctx, func(ctx context.Context) (err error) {
		run, _, err = s.runs.Submit(view.WithCaller(ctx, view.Admin), workflow, submission)
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.Handle(run.ID), nil
}

// Wait waits until the run has ended, and decodes its output into output, unless
// that is nil. If the run failed or was cancelled, the error is a *RunError.
// The end of ctx ends the wait, not the run.
func (h *Handle) Wait(ctx context.Context, output any) error {
	var run view.Run
	err := h.server.whileServing(ctx, func(ctx context.Context) (err error) {
		if run, err = h.server.runs.Wait(ctx, h.ID); err == nil && !run.Status.Ended() {
			return ctx.Err()
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case run.Status != machine.Completed:
		e := &RunError{RunID: h.ID, Status: string(run.Status)}
		if f := run.Error; f != nil {
			e.Code, e.Message, e.TaskID = f.Code, f.Message, f.TaskID
		}
		return e
	case output == nil || len(run.Output) == 0:
		return nil
	}
	if err := schema.Decode(run.Output, output); err != nil {
		return fmt.Errorf("run %s completed, but its output does not fit %T: %w", h.ID, output, err)
	}
	return nil
}

// Event says that something about a run has changed. Changes in quick succession may give one event.
type Event struct {
	// Type is "run", "task" or "request".
	Type string
	// Status is the run's status for a run event, and "open" or "closed" for a request event.
	Status string
	// Node is the node whose tasks have changed, for a task event.
	Node string
	// RequestID names the question of a request event.
	RequestID string
}

// Events yields the run's present status and open questions, and then its
// changes, of which the last is the run event that says how it ended. An error,
// such as that of ctx, ends the sequence too. A slow reader holds nothing up: it
// misses changes, and is given the present state again. Of the run's descendants, it yields the questions only.
func (h *Handle) Events(ctx context.Context) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		err := h.server.whileServing(ctx, func(ctx context.Context) error {
			return h.follow(ctx, func(e Event) bool { return yield(e, nil) })
		})
		if err != nil {
			yield(Event{}, err)
		}
	}
}

func (h *Handle) follow(ctx context.Context, yield func(Event) bool) error {
	changes := h.server.events.Subscribe("")
	defer changes.Close()
	open := map[string]bool{}
	for change := (view.Event{Type: view.EventResync}); ; {
		batch := []view.Event{change}
		var err error
		if change.Type == view.EventResync {
			if batch, err = h.currentState(ctx); err != nil {
				return err
			}
		}
		for _, e := range batch {
			wanted := e.RunID == h.ID || e.Type == view.EventRequest && e.Concerns(h.ID)
			if !wanted || e.Status == view.StatusOpen && open[e.RequestID] {
				continue
			}
			open[e.RequestID] = e.Status == view.StatusOpen
			ended := e.Type == view.EventRun && (machine.RunStatus(e.Status).Ended() || e.Status == view.StatusDeleted)
			if !yield(Event{Type: string(e.Type), Status: e.Status, Node: e.Node, RequestID: e.RequestID}) || ended {
				return nil
			}
		}
		if change, err = changes.Next(ctx); err != nil {
			return err
		}
	}
}

// currentState returns the events that describe the run as it is.
func (h *Handle) currentState(ctx context.Context) ([]view.Event, error) {
	run, err := h.server.runs.Get(ctx, h.ID)
	if err != nil {
		return nil, err
	}
	batch := []view.Event{{Type: view.EventRun, RunID: h.ID, Status: string(run.Status)}}
	for query := (view.RequestQuery{Run: h.ID}); run.Requests > 0; {
		list, err := h.server.runs.Requests(ctx, query)
		if err != nil {
			return nil, err
		}
		for _, r := range list.Requests {
			batch = append(batch, view.Event{Type: view.EventRequest, RunID: h.ID, RequestID: r.ID, Status: view.StatusOpen})
		}
		if query.Token = list.NextPageToken; query.Token == "" {
			break
		}
	}
	return batch, nil
}
