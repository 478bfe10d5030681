package runs

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode/utf8"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/trellis-flow/trellis/internal/catalog"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/schema"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace"
)

// validID holds for a run's id, which is also a directory, a part of a URL and a term of visibility queries.
var validID = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._-]{0,127}$`)

// maxTitle, in characters, keeps the memo small.
const maxTitle = 500

// Submit starts a run of a workflow that some host serves. If the submission's
// ID is that of an earlier run of the workflow, it returns that run instead.
func (s *Service) Submit(ctx context.Context, workflow string, sub view.Submission) (run view.Run, created bool, err error) {
	return s.SubmitFor(ctx, wire.Trigger{}, workflow, sub)
}

// SubmitFor is Submit on behalf of a schedule or a webhook.
func (s *Service) SubmitFor(ctx context.Context, by wire.Trigger, workflow string, sub view.Submission) (run view.Run, created bool, err error) {
	if err := s.CheckDisk(); err != nil {
		return run, false, err
	}
	chosen := sub.ID != ""
	if !chosen {
		sub.ID = newID()
	} else if err := checkID(sub.ID); err != nil {
		return run, false, err
	} else if run, err := s.existing(ctx, workflow, sub.ID); !missing(err) {
		return run, false, err
	}
	checked, err := s.check(ctx, workflow, sub)
	if err == nil && chosen {
		err = s.clearLeftovers(ctx, sub.ID)
	}
	if err != nil {
		return run, false, err
	}
	if checked.Trigger = by; sub.Worktree {
		ctx = context.WithoutCancel(ctx) // a caller that goes away must not leave a worktree without its run
		if err := s.giveWorktree(ctx, &checked); err != nil {
			return run, false, err
		}
	}
	summary, execution, err := s.launch(ctx, checked)
	if sub.Worktree {
		s.settleWorktrees(ctx, sub.ID, err)
	}
	if is[*serviceerror.WorkflowExecutionAlreadyStarted](err) {
		if run, err = s.existing(ctx, workflow, sub.ID); missing(err) {
			err = view.Errorf(view.CodeConflict, "another Temporal workflow has the id %s; choose a different one", sub.ID)
		}
		return run, false, err
	}
	if err != nil {
		return run, false, err
	}
	run = s.present(summary, execution)
	run.Input = checked.Input.JSON
	return run, true, nil
}

// Check says why Submit would refuse a submission. It stores nothing.
func (s *Service) Check(ctx context.Context, workflow string, sub view.Submission) error {
	checked, err := s.check(ctx, workflow, sub)
	if err == nil && sub.Worktree {
		err = workspace.CheckStart(ctx, checked.Workspace)
	}
	return err
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

func checkID(id string) error {
	if !validID.MatchString(id) || strings.HasPrefix(id, machine.ChildMark) {
		return view.Errorf(view.CodeInvalid,
			"a run's id is up to 128 ASCII letters, digits, dots, dashes and underscores, and starts with a letter or a digit")
	}
	return nil
}

// launch stores a checked submission's input and starts its run.
func (s *Service) launch(ctx context.Context, sub machine.Submission) (summary machine.Summary, execution string, err error) {
	if err := s.Pools.restart(ctx, sub.Pool); err != nil {
		return summary, "", err
	}
	if sub.Input, err = s.o.Values.Save(ctx, sub.ID, sub.Input.JSON); err != nil {
		return summary, "", err
	}
	summary = machine.New(sub, time.Now().UTC()).Summary()
	if execution, err = s.start(ctx, &machine.State{Format: machine.Format, Submission: sub}, summary); err != nil {
		return summary, "", fmt.Errorf("starting run %s: %w", sub.ID, err)
	}
	s.Changed(sub.ID)
	s.o.Log.Info().Str("run", sub.ID).Str("workflow", sub.Graph.Name).Str("by", sub.By).Msg("run submitted")
	return summary, execution, nil
}

func (s *Service) existing(ctx context.Context, workflow, id string) (view.Run, error) {
	run, err := s.Get(ctx, id)
	if err == nil && run.Workflow != workflow {
		return view.Run{}, view.Errorf(view.CodeConflict, "run %s exists and belongs to workflow %s; choose a different id", id, run.Workflow)
	}
	return run, err
}

func (s *Service) start(ctx context.Context, state *machine.State, summary machine.Summary) (execution string, err error) {
	options := client.StartWorkflowOptions{
		ID: state.ID, TaskQueue: protocol.SharedQueue,
		WorkflowIDReusePolicy:                    enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowExecutionErrorWhenAlreadyStarted: true,
		Memo:                                     map[string]any{protocol.MemoSummary: summary},
		TypedSearchAttributes:                    temporal.NewSearchAttributes(protocol.Attributes(summary)...),
		StaticSummary:                            state.Graph.Name,
		// That saves Temporal a third of its writes for a short run. Among several hosts, it would give all work to the one that takes the requests.
		EnableEagerStart: s.o.HasPeers != nil && !s.o.HasPeers(),
	}
	start := protocol.Start{State: state, Tuning: s.o.Tuning}
	started, err := s.o.Client.ExecuteWorkflow(ctx, options, protocol.RunWorkflow, start)
	if taken, ok := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); ok && s.tombstones.hasNow(ctx, taken.RunId) {
		options.WorkflowIDReusePolicy = enums.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE
		started, err = s.o.Client.ExecuteWorkflow(ctx, options, protocol.RunWorkflow, start)
	}
	if err != nil {
		return "", err
	}
	return started.GetRunID(), nil
}

// Workflow returns a workflow that some host serves, or an error that lists them.
func (s *Service) Workflow(name string) (catalog.Workflow, error) {
	if w, ok := s.o.Catalog.Workflow(name); ok {
		return w, nil
	}
	var names []string
	for _, w := range s.o.Catalog.Workflows() {
		names = append(names, w.Description.Graph.Name)
	}
	remedy := "name its target when the server starts, or add it with `trellis workflows add TARGET`"
	if len(names) > 0 {
		remedy += ", or choose from " + strings.Join(names, ", ")
	}
	return catalog.Workflow{}, view.Errorf(view.CodeNotFound, "no workflow %q is registered; %s", name, remedy)
}

// check returns the submission with its input inline. It stores nothing.
func (s *Service) check(ctx context.Context, workflow string, sub view.Submission) (machine.Submission, error) {
	checked := machine.Submission{ID: sub.ID, Title: sub.Title, Fresh: sub.Fresh, BudgetUSD: sub.BudgetUSD, Limits: s.o.Limits, By: actor(ctx)}
	w, err := s.Workflow(workflow)
	if err != nil {
		return checked, err
	}
	checked.Graph, checked.Pool = w.Description.Graph, w.Pool
	if err := checkEditable(&sub.Title, sub.BudgetUSD); err != nil {
		return checked, err
	}
	if checked.Workspace, err = checkWorkspace(sub.Workspace); err != nil {
		return checked, err
	}
	if len(sub.Input) > 0 {
		if checked.Input.JSON, err = s.compact("input", sub.Input); err != nil {
			return checked, err
		}
	}
	var fit schema.Fit
	if d := w.Description; d.InputSchema != nil {
		fit = schema.ReadShape(d.Payloads[d.Graph.Start], d.InputSchema).Fit(checked.Input.JSON)
		checked.Input.JSON = fit.Value
	}
	problem, err := s.o.Catalog.CheckInput(ctx, workflow, checked.Input.JSON)
	if err != nil || problem == "" {
		return checked, err
	}
	invalid := view.Errorf(view.CodeInvalidInput, "the input does not fit workflow %s: %s", workflow, problem)
	invalid.Problems = problems(fit.Inexact)
	return checked, invalid
}

// compact returns an input, an answer or a signal's value as a run keeps it.
func (s *Service) compact(what string, raw json.RawMessage) (json.RawMessage, error) {
	var b bytes.Buffer
	if err := json.Compact(&b, raw); err != nil {
		return nil, view.Errorf(view.CodeBadRequest, "the %s is not JSON: %v", what, err)
	}
	if limit := s.o.MaxPayload; limit > 0 && int64(b.Len()) > limit {
		return nil, view.Errorf(view.CodeTooLarge,
			"the %s has %d bytes and max_payload is %d; put large data in a file and send its path, or raise the setting", what, b.Len(), limit)
	}
	return b.Bytes(), nil
}

func problems(found []schema.Problem) []view.Problem {
	shown := make([]view.Problem, len(found))
	for i, p := range found {
		shown[i] = view.Problem(p)
	}
	return shown
}

func checkEditable(title *string, budget *float64) error {
	if title != nil && utf8.RuneCountInString(*title) > maxTitle {
		return view.Errorf(view.CodeInvalid, "the title has %d characters; the limit is %d", utf8.RuneCountInString(*title), maxTitle)
	}
	if budget != nil && *budget < 0 {
		return view.Errorf(view.CodeInvalid, "budget_usd is %g; it cannot be negative", *budget)
	}
	return nil
}

// checkWorkspace resolves dir from the working directory, which is also the default.
func checkWorkspace(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(dir); err != nil {
		return "", view.Errorf(view.CodeInvalid, "workspace %s: %v; name a directory that exists on the host", dir, errors.Unwrap(err))
	} else if !info.IsDir() {
		return "", view.Errorf(view.CodeInvalid, "workspace %s is a file; name a directory", dir)
	}
	return dir, nil
}
