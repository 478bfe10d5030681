// Package follow shows a run as it goes, through the REST API: its progress, its
// work log, its agents' transcripts and its questions.
package follow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/view"
)

const (
	// minInterval is the least time between two reads of a run, however fast it changes. The first few come sooner, for a run that is short.
	minInterval = 150 * time.Millisecond
	// Logs and transcripts give no events, and are read every pollInterval.
	pollInterval = 500 * time.Millisecond
	// maxAge is how long a run is trusted without an event, which another host's changes may not give.
	maxAge = 2 * time.Second
)

// Options says what to follow and what to show of it.
type Options struct {
	Client *apiclient.Client
	// Reconnect returns a client once there is a server again. Its error ends the following.
	Reconnect func(context.Context) (*apiclient.Client, error)
	Console   *console.Console
	Run       string
	// Task, if set, keeps to the items of one task.
	Task        string
	Transcripts bool
	// Items is handed what is new, which is often nothing, after every read.
	Items func([]Item)
	// Flush is called when a question is about to be asked.
	Flush func()
	// Progress shows the nodes as they finish, and Ask puts open questions to the console. With both, Tab opens a line to an agent.
	Progress, Ask bool
	// Command is how to call trellis from another terminal.
	Command string
	// Once shows what there is and does not wait for more.
	Once bool
	// AwaitChildren, if set, reports whether to go on after the run's end until its descendants have ended too.
	AwaitChildren func() bool
}

type follower struct {
	Options
	run       view.Run
	feed      feed
	progress  progress
	questions questions
	steering  steering
	tree      tree
	// lingering is set once it has been said that only the run's descendants are waited for.
	lingering bool
}

// Run follows a run until it has ended, and returns it.
func Run(ctx context.Context, o Options) (view.Run, error) {
	f := &follower{
		Options:   o,
		feed:      feed{run: o.Run, task: o.Task, transcripts: o.Transcripts, tasks: map[string]*transcript{}},
		progress:  progress{console: o.Console, shown: map[string]counts{}},
		questions: questions{console: o.Console, run: o.Run, command: o.Command, handled: map[string]bool{}},
		tree:      tree{say: func(...console.Span) {}, command: o.Command, since: time.Now(), members: map[string]*member{}},
	}
	if o.Progress {
		f.tree.say = o.Console.Print
	}
	defer o.Console.Status()
	for warned := false; ; {
		before := time.Now()
		err := f.follow(ctx)
		lost := errors.Is(err, apiclient.ErrUnreachable)
		if ctx.Err() != nil || o.Once || (!lost && view.CodeOf(err) != view.CodeUnavailable) {
			return f.run, err
		}
		if !warned || time.Since(before) > time.Minute {
			o.Console.Print(console.Yellow.Of("Lost contact with the run, which is not affected: %v. Trying again.", err))
			warned = true
		}
		o.Console.Status(console.Yellow.Of("● reconnecting"))
		if err := clock.Sleep(ctx, pollInterval); err != nil {
			return f.run, err
		}
		if lost {
			if f.Client, err = o.Reconnect(ctx); err != nil {
				return f.run, err
			}
		}
		f.feed.reopen()
	}
}

// follow lasts for one connection.
func (f *follower) follow(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer f.questions.stop(nil)
	defer f.steering.close()
	changed := make(chan struct{}, 1)
	if !f.Once {
		events, err := f.Client.Events(ctx, f.Run, "")
		if err != nil {
			return err
		}
		go relay(events, changed)
	}
	var refreshed time.Time
	for pause := minInterval / 8; ; pause = min(2*pause, minInterval) {
		var err error
		if time.Since(refreshed) > maxAge {
			err = f.refresh(ctx)
			refreshed = time.Now()
		} else {
			err = f.show(ctx)
		}
		if err != nil || f.Once || f.ended() {
			return err
		}
		if f.Progress {
			f.progress.tick(f.run, f.steering.hint())
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
			refreshed = time.Time{}
		case err := <-f.questions.finished:
			f.questions.finish(err)
			refreshed = time.Time{}
		case <-time.After(pollInterval - minInterval):
		}
	}
}

func (f *follower) ended() bool {
	if !f.run.Status.Ended() {
		return false
	}
	if len(f.tree.open) == 0 || f.AwaitChildren == nil || !f.AwaitChildren() {
		return true
	}
	if !f.lingering && slices.ContainsFunc(f.tree.open, func(id string) bool { return f.tree.member(id).run.Ending != "" }) {
		f.lingering = true
		f.Console.Print(console.Yellow.Of("The run has ended. Waiting for the Finally nodes of its children, which need this command's server."))
	}
	return false
}

// refresh reads the run before its streams, so that nothing written before its end is missed.
func (f *follower) refresh(ctx context.Context) error {
	run, err := f.Client.Run(ctx, f.Run)
	if err != nil {
		return err
	}
	f.run = run
	var graph view.RunGraph
	if f.Progress {
		f.progress.noteBlocked(run, time.Now()) // first, since what blocks the run may fail the reads below
		if graph, err = f.Client.Graph(ctx, f.Run); err != nil {
			return err
		}
	}
	var open view.RequestList
	if f.Ask && (run.Requests > 0 || f.tree.asks()) {
		if open, err = f.Client.Requests(ctx, view.RequestQuery{Run: f.Run}); err != nil {
			return err
		}
	}
	f.feed.stale = true
	if err := f.show(ctx); err != nil {
		return err
	}
	if f.Progress || f.AwaitChildren != nil && f.AwaitChildren() {
		if err := f.tree.update(ctx, f.Client, run); err != nil {
			return err
		}
	}
	if run.Status.Ended() || f.Once || (len(open.Requests) > 0 && f.questions.finished == nil && !f.questions.atEOF) {
		f.Flush()
	}
	if f.Progress {
		run.Unregistered = run.Unregistered && (run.Parent == nil || time.Since(f.tree.since) > loadGrace)
		f.progress.update(run, graph)
	}
	// A question waits for a message that is being typed.
	if wanted := f.Ask && f.Progress && run.Sessions > 0 && len(open.Requests) == 0 && f.questions.finished == nil; !f.steering.update(ctx, f.Options, wanted) {
		f.questions.update(ctx, f.Client, open.Requests)
	}
	return nil
}

func (f *follower) show(ctx context.Context) error {
	items, err := f.feed.read(ctx, f.Client)
	f.Items(items)
	return err
}

func relay(events *apiclient.Stream[view.Event], changed chan<- struct{}) {
	defer events.Close()
	for err := error(nil); err == nil; {
		_, err = events.Next()
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
