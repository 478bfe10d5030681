package follow

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/view"
)

// steering lets the person at a terminal send a message to a running agent.
type steering struct {
	// done is nil while no key is awaited and no message typed.
	done chan struct{}
	stop context.CancelFunc
	// decided is set by the first of the key and the end of the wait for it.
	decided *atomic.Bool
}

func (s *steering) hint() string {
	if s.done == nil {
		return ""
	}
	return " · Tab: message the agent"
}

// update waits for the key, or stops doing so, and reports whether it has the keyboard.
func (s *steering) update(ctx context.Context, o Options, wanted bool) bool {
	select {
	case <-s.done:
		s.close()
	default:
	}
	switch {
	case s.done != nil && !wanted && s.decided.CompareAndSwap(false, true):
		s.close()
	case s.done == nil && wanted && o.Console.Interactive() && o.Console.Live():
		ctx, s.stop = context.WithCancel(ctx)
		done, decided := make(chan struct{}), new(atomic.Bool)
		s.done, s.decided = done, decided
		go func() {
			defer close(done)
			if d, err := o.Console.AwaitTab(ctx); err == nil {
				defer d.Close()
				if decided.CompareAndSwap(false, true) {
					converse(ctx, o, d)
				}
			}
		}()
	}
	return s.done != nil
}

func (s *steering) close() {
	if s.done != nil {
		s.stop()
		<-s.done
		s.done = nil
	}
}

// converse reads one message, and sends it.
func converse(ctx context.Context, o Options, d *console.Dialogue) {
	open, err := o.Client.OpenSessions(ctx, o.Run)
	if err != nil || len(open) == 0 {
		d.Say(console.Yellow.Of("No agent can be reached just now."))
		return
	}
	to := open[0]
	if len(open) > 1 {
		for i, s := range open {
			d.Say(console.Plain.Of("  %d) %s %s %s", i+1, s.Node, s.TaskID, cmp.Or(s.Label, s.Agent)))
		}
		choice, _ := d.Read(ctx, console.Cyan.Of("Which agent? ")) // with no choice, nothing is sent
		n, _ := strconv.Atoi(strings.TrimSpace(choice))
		if n < 1 || n > len(open) {
			d.Say(console.Faint.Of("  Nothing was sent."))
			return
		}
		to = open[n-1]
	}
	d.Say(console.Faint.Of("A message to %s. Begin with ! to stop its turn first; an empty line sends nothing.", cmp.Or(to.Label, to.Agent)))
	line, err := d.Read(ctx, console.Cyan.Of("> "))
	text, interrupt := strings.CutPrefix(strings.TrimSpace(line), "!")
	if err != nil || text == "" {
		d.Say(console.Faint.Of("  Nothing was sent."))
	} else if _, err := o.Client.Steer(ctx, o.Run, to.TaskID, view.Message{Text: text, Interrupt: interrupt, Session: to.Key}); err != nil {
		d.Say(console.Red.Of("  That message may not have been stored: %v", err))
	}
}
