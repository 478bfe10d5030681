package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/cli/prompt"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (a *app) newRequestsCommand() *cobra.Command {
	var closed bool
	cmd := &cobra.Command{
		Use:     "requests [RUN]",
		Short:   "List the open questions and permission requests",
		Example: "  trellis requests\n  trellis requests 4f2a --json\n  trellis requests 4f2a --closed",
		Args:    takes("[RUN]"), ValidArgsFunction: a.complete(runIDs),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) (err error) {
			var run string
			if len(args) == 1 {
				if run, err = c.Resolve(ctx, args[0]); err != nil {
					return err
				}
			}
			list, which := c.AllRequests, view.StatusOpen
			if closed {
				list, which = c.ClosedRequests, view.StatusClosed
			}
			requests, err := list(ctx, run)
			if err != nil {
				return err
			}
			if len(requests) == 0 && !a.json {
				a.Console.Print(console.Faint.Of("No %s requests.", which))
			}
			return a.result(view.RequestList{Requests: requests}, a.describeRequests(requests))
		}),
	}
	cmd.PreRunE = func(cmd *cobra.Command, args []string) error {
		if closed && len(args) == 0 {
			return misuse(cmd, errors.New("--closed needs a RUN"))
		}
		return nil
	}
	cmd.Flags().BoolVar(&closed, "closed", false, "list the closed ones of RUN and its children, with who answered what")
	return a.withJSON(cmd)
}

func (a *app) describeRequests(requests []view.Request) string {
	var b strings.Builder
	out := console.New(nil, &b)
	for i, r := range requests {
		if i > 0 {
			out.Print()
		}
		r.Node = r.Workflow + "/" + follow.Asker(r, "")
		prompt.Show(out.Print, r)
		switch at := r.ClosedAt.Local().Format(time.DateTime); {
		case r.Outcome == wire.Answered:
			out.Print(console.Plain.Of("  %s answered at %s: %s", r.By, at, clip(logging.CleanJSON(string(r.Value)), 1000)))
		case r.Outcome != "":
			out.Print(console.Plain.Of("  %s at %s", strings.ReplaceAll(string(r.Outcome), "_", " "), at))
		case r.CannotAnswer != "":
			out.Print(console.Plain.Of("  %s Its id is %s", r.CannotAnswer, r.ID))
		default:
			out.Print(console.Plain.Of("  %s answer %s %s", a.Command(), r.ID, prompt.Sample(r)))
		}
	}
	return b.String()
}

func (a *app) newAnswerCommand() *cobra.Command {
	var file string
	cmd := &cobra.Command{
		Use:   "answer REQUEST|RUN [VALUE]",
		Short: "Answer a question or a permission request",
		Long: `Answer a question or a permission request. A run's id is enough if it and its children have only one open.
Since that may no longer be the one that you saw, it is shown, and on a terminal
you confirm the answer to a permission request.

VALUE is text, yes or no, an option or its number, or JSON for a form. Without one,
the question is asked here.`,
		Example: `  trellis answer 4f2a yes
  trellis answer 4f2a.9c1d '{"name": "Ada", "copies": 2}'
  trellis answer 4f2a --file review.md`,
		Args: takes("REQUEST", "[VALUE]"), ValidArgsFunction: a.complete(requestIDs, requestOptions),
		RunE: a.online(func(ctx context.Context, c *apiclient.Client, args []string) error {
			r, named, err := a.findRequest(ctx, c, args[0])
			if err != nil {
				return err
			}
			if r.CannotAnswer != "" { // before anything is typed
				return view.Errorf(view.CodeForbidden, "you cannot answer request %s. %s", r.ID, r.CannotAnswer)
			}
			value, err := a.readAnswer(ctx, r, named, args[1:], file)
			if err != nil {
				return err
			}
			answered, err := c.Answer(ctx, r.ID, value)
			if err != nil {
				return err
			}
			return a.result(answered, "answered "+r.ID+"\n")
		}),
	}
	cmd.Flags().StringVar(&file, "file", "", "read the value from `FILE`, or from standard input if that is -")
	return a.withJSON(cmd)
}

// findRequest takes a request's id or a run's, or the beginning of either. A run's stands for its descendants too.
// named says that id is a request's, which has something after the run's and a dot.
func (a *app) findRequest(ctx context.Context, c *apiclient.Client, id string) (_ view.Request, named bool, _ error) {
	var exact error
	run, err := c.Resolve(ctx, id)
	suffix := ""
	if part := machine.RunOfRequest(id); part != "" && view.CodeOf(err) == view.CodeNotFound {
		var r view.Request
		if r, exact = c.Request(ctx, id); exact == nil {
			return r, true, nil
		}
		suffix = id[len(part):]
		run, err = c.Resolve(ctx, part)
	}
	if err != nil {
		return view.Request{}, false, err
	}
	open, err := c.AllRequests(ctx, run)
	open = slices.DeleteFunc(open, func(r view.Request) bool { return suffix != "" && !strings.HasPrefix(r.ID, run+suffix) })
	switch {
	case err != nil:
		return view.Request{}, false, err
	case len(open) == 1:
		return open[0], len(suffix) > 1, nil
	case len(open) > 1:
		return view.Request{}, false, fmt.Errorf("run %s has %d open requests; name one:\n%s", run, len(open), strings.TrimSpace(a.describeRequests(open)))
	case exact != nil:
		return view.Request{}, false, exact
	}
	return view.Request{}, false, fmt.Errorf("run %s has no open request; `trellis requests` lists those of all runs", run)
}

// readAnswer returns the answer to r, which the user has either named or left to be found by its run.
func (a *app) readAnswer(ctx context.Context, r view.Request, named bool, args []string, file string) ([]byte, error) {
	r.Node = follow.Asker(r, "")
	switch {
	case file != "" && len(args) > 0:
		return nil, exit.Errorf(exit.Usage, "give a VALUE or --file, not both")
	case file != "":
		text, _, err := a.readText(ctx, file)
		if err != nil {
			return nil, err
		}
		args = []string{strings.TrimSuffix(strings.ReplaceAll(string(text), "\r\n", "\n"), "\n")}
	case len(args) == 0:
		d := a.Console.BeginDialogue()
		defer d.Close()
		prompt.Show(d.Say, r)
		value, err := prompt.Read(ctx, d, r)
		if err != nil && ctx.Err() == nil {
			return nil, exit.Errorf(exit.Usage, "no answer was given; use: %s answer %s %s", a.Command(), r.ID, prompt.Sample(r))
		}
		return value, err
	}
	watched := a.Console.Interactive() && logging.IsTerminal(a.stdout) && logging.IsTerminal(a.stderr)
	parse := prompt.ParseUnseen
	if named || watched {
		parse = prompt.Parse
	}
	if !named {
		prompt.Show(a.Console.Print, r)
	}
	value, err := parse(r, args[0])
	if err != nil {
		return nil, fmt.Errorf("invalid answer: %w\nThe question is still open: %s answer %s %s", err, a.Command(), r.ID, prompt.Sample(r))
	}
	if !named && watched && r.Mode == wire.ModePermission { // for other questions a script on a terminal would hang
		return value, a.confirmAnswer(ctx, r, value)
	}
	return value, nil
}

// confirmAnswer asks whether value is meant for r, which has just been shown.
func (a *app) confirmAnswer(ctx context.Context, r view.Request, value []byte) error {
	d := a.Console.BeginDialogue()
	defer d.Close()
	d.Say(console.Plain.Of("  Answer this question with %s?", clip(string(value), 200)))
	sure, err := prompt.Read(ctx, d, view.Request{Schema: []byte(`{"type": "boolean"}`)})
	if ctx.Err() == nil && string(sure) != "true" {
		return fmt.Errorf("nothing was sent. The question is still open: %s answer %s %s", a.Command(), r.ID, prompt.Sample(r))
	}
	return err
}
