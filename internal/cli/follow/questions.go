package follow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/prompt"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

var errWithdrawn = errors.New("the question is no longer open")

// questions asks a run's questions one at a time, while the run is followed.
type questions struct {
	console *console.Console
	run     string
	command string
	// handled holds the open requests that were answered here, or shown for answering elsewhere.
	handled map[string]bool
	// atEOF says that the input has no more answers.
	atEOF bool

	current  string
	withdraw context.CancelCauseFunc
	// finished is nil while nothing is being asked.
	finished chan error
}

func (q *questions) update(ctx context.Context, c *apiclient.Client, open []view.Request) {
	if q.finished != nil && !slices.ContainsFunc(open, func(r view.Request) bool { return r.ID == q.current }) {
		q.stop(errWithdrawn)
	}
	for _, r := range open {
		r.Node = Asker(r, q.run)
		switch {
		case q.handled[r.ID] || q.finished != nil:
		case r.CannotAnswer != "":
			prompt.Show(q.console.Print, r)
			q.console.Print(console.Faint.Of("  %s Waiting for an answer from elsewhere.", r.CannotAnswer))
			q.handled[r.ID] = true
		case q.atEOF:
			prompt.Show(q.console.Print, r)
			q.console.Print(q.answerHint(r))
			q.handled[r.ID] = true
		default:
			asking, withdraw := context.WithCancelCause(ctx)
			q.current, q.withdraw, q.finished = r.ID, withdraw, make(chan error, 1)
			go func(finished chan<- error) { finished <- q.ask(ctx, asking, c, r) }(q.finished)
		}
	}
}

func (q *questions) answerHint(r view.Request) console.Span {
	return console.Faint.Of("  To answer from another terminal: %s answer %s %s", q.command, r.ID, prompt.Sample(r))
}

// errNoInput ends a question that was shown, but that the console cannot answer.
var errNoInput = errors.New("no more input")

// ask reads under asking, but sends under ctx: an answer closes its question before the reply is back.
func (q *questions) ask(ctx, asking context.Context, c *apiclient.Client, r view.Request) error {
	d := q.console.BeginDialogue()
	defer d.Close()
	prompt.Show(d.Say, r)
	if !q.console.Interactive() {
		d.Say(q.answerHint(r))
	}
	for {
		value, err := prompt.Read(asking, d, r)
		switch {
		case err == nil:
		case errors.Is(context.Cause(asking), errWithdrawn):
			d.Say(console.Faint.Of("  That question %s.", fate(ctx, c, r.ID)))
			return nil
		case asking.Err() != nil:
			return err
		default:
			if q.console.Interactive() {
				d.Say(q.answerHint(r))
			}
			d.Say(console.Faint.Of("  Standard input has ended. Waiting for an answer from elsewhere."))
			return errNoInput
		}
		_, err = c.Answer(ctx, r.ID, value)
		switch code := view.CodeOf(err); {
		case err == nil || ctx.Err() != nil:
			return err
		case code == view.CodeInvalidAnswer:
			d.Say(console.Red.Of("  %v", err))
		case code == view.CodeConflict || code == view.CodeNotFound:
			d.Say(console.Yellow.Of("  That answer came too late: %v", err))
			return nil
		case code == view.CodeForbidden:
			d.Say(console.Red.Of("  That answer was refused: %v", err))
			return nil
		default:
			d.Say(console.Red.Of("  That answer may not have been recorded: %v", err))
			return err
		}
	}
}

// fate says what became of a question that has closed.
func fate(ctx context.Context, c *apiclient.Client, id string) string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	_, err := c.Request(ctx, id)
	if refusal, ok := errors.AsType[*view.Error](err); ok {
		switch refusal.Outcome {
		case wire.Answered:
			return "was answered elsewhere, by " + refusal.By
		case wire.TimedOut:
			return "has timed out"
		case wire.Withdrawn:
			return "was withdrawn"
		}
	}
	return "was answered elsewhere, or withdrawn"
}

// finish takes the result of ask. After any other error the question is asked again, if it is still open.
func (q *questions) finish(err error) {
	q.withdraw(nil)
	q.finished = nil
	q.atEOF = errors.Is(err, errNoInput)
	q.handled[q.current] = err == nil || q.atEOF
}

func (q *questions) stop(cause error) {
	if q.finished != nil {
		q.withdraw(cause)
		q.finish(<-q.finished)
	}
}
