// Package trellis hosts workflows inside a Go program: the same engine, REST API
// and managed Temporal as the trellis command. Workflows are written with package
// [github.com/trellis-flow/trellis/graph].
//
// [Run] serves one workflow. For more, make a [Server] with [New], register
// workflows and call [Server.Serve]; while it serves, workflows can be added,
// replaced and removed, and runs submitted.
package trellis

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/settings"
)

// Run serves wf, with settings from the environment and trellis.toml, until the
// process gets SIGINT or SIGTERM. On a terminal it prints the link that signs a
// browser in. It prints any error to standard error as well as returning it.
// For a workflow that calls others, use [New] and register each.
func Run(wf *graph.Workflow, options ...Option) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process
	err := run(ctx, wf, options)
	if err != nil {
		fmt.Fprintln(os.Stderr, "trellis:", logging.Clean(err.Error()))
	}
	return err
}

func run(ctx context.Context, wf *graph.Workflow, options []Option) error {
	s, err := New(Config{})
	if err != nil {
		return err
	}
	defer s.Close()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); settings.Secret(name) || slices.Contains(s.settings.Secrets.Variables(), name) {
			_ = os.Unsetenv(name) // bodies run in this process, and their children would inherit it
		}
	}
	if err := s.Register(wf, options...); err != nil {
		return err
	}
	go func() {
		// The link holds the token, which must not end up in a log file.
		if info, err := s.Ready(ctx); err == nil && logging.IsTerminal(os.Stderr) {
			fmt.Fprintln(os.Stderr, "Open", info.SignInURL)
		}
	}()
	return s.Serve(ctx)
}
