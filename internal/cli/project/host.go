package project

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/settings"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

// takeoverDelay is how long a server that has gone away gets to come back before this command takes its place.
const takeoverDelay = 10 * time.Second

// HostFlags are the flags of a command that may start a host.
type HostFlags struct{ Listen, Temporal, Namespace, Blobs, Agent, LogLevel string }

// ByKey returns the flags under their keys in the settings file.
func (h *HostFlags) ByKey() map[string]string {
	return map[string]string{
		"listen": h.Listen, "temporal": h.Temporal, "namespace": h.Namespace, "blobs": h.Blobs, "default_agent": h.Agent, "log_level": h.LogLevel,
	}
}

// Args returns, as they are typed, the flags that a later host needs too to continue a run.
func (h *HostFlags) Args() string {
	return flagArgs([][2]string{{"temporal", h.Temporal}, {"namespace", h.Namespace}, {"blobs", h.Blobs}, {"agent", h.Agent}})
}

// HostConfig configures a host of the project.
func (p *Project) HostConfig(h HostFlags, log zerolog.Logger) trellis.Config {
	return trellis.Config{
		File: p.Config, Data: p.Data, Listen: h.Listen, Temporal: h.Temporal, Namespace: h.Namespace, Blobs: h.Blobs, Agent: h.Agent, Log: &log,
	}
}

// Host is the data directory's server or, if there was none, one that lasts until it is closed.
type Host struct {
	*apiclient.Client
	// Own is nil while the server is another process's.
	Own *trellis.Server

	Project  *Project
	Flags    HostFlags
	Settings *settings.Settings
	// register gives a host its workflows, before it serves.
	register func(context.Context, *trellis.Server) error
}

// OpenHost returns the running server, or else starts one: now, or when the one that it found has gone.
// A server that it starts is given its workflows by register.
func (p *Project) OpenHost(ctx context.Context, flags HostFlags, register func(context.Context, *trellis.Server) error) (*Host, error) {
	set, err := p.Settings(flags.ByKey())
	if err != nil {
		return nil, err
	}
	h := &Host{Project: p, Flags: flags, Settings: set, register: register}
	if h.Client, err = p.Connect(ctx); errors.Is(err, datadir.ErrNoServer) {
		err = h.start(ctx)
	}
	if err != nil {
		return nil, err
	}
	if ignored := flags.Args(); h.Own == nil && ignored != "" {
		p.Console.Print(console.Yellow.Of("A server is already running with its own settings, so these flags are ignored:%s", ignored))
	}
	return h, nil
}

func (h *Host) start(ctx context.Context) error {
	p, flags := h.Project, h.Flags
	flags.Listen = cmp.Or(flags.Listen, "127.0.0.1:0")
	config := p.HostConfig(flags, p.Log(h.Settings))
	config.NoTriggers = true
	server, err := trellis.New(config)
	if err != nil {
		return err
	}
	defer p.Console.Status()
	p.Console.Status(console.Faint.Of("Building"))
	var info trellis.Info
	if err = h.register(ctx, server); err == nil {
		p.Console.Status(console.Faint.Of("Starting a server"))
		go server.Serve(context.WithoutCancel(ctx)) //nolint:errcheck // Ready returns its error.
		info, err = server.Ready(ctx)
	}
	if err != nil {
		_ = server.Close()
		if _, locked := errors.AsType[*datadir.LockedError](err); locked { // Another command was quicker.
			h.Client, err = p.Connect(ctx)
		}
		return err
	}
	h.Own, h.Client = server, apiclient.New(info.URL, cmp.Or(h.Settings.Token, info.Token))
	return nil
}

// Reconnect waits for a server that has gone. If it stays away, as that of another `trellis run` does, it starts one for the workflow.
func (h *Host) Reconnect(ctx context.Context, workflow string) (*apiclient.Client, error) {
	if h.Own != nil {
		_, err := h.Own.Ready(ctx)
		return h.Client, err
	}
	wait := takeoverDelay
	if h.Project.NamedServer() != "" {
		wait = ServerTimeout
	}
	c, err := h.Project.Reconnect(ctx, wait)
	if errors.Is(err, datadir.ErrNoServer) {
		h.Project.Console.Print(console.Yellow.Of("The server has stopped. Starting one for this run."))
		if err = h.start(ctx); err == nil {
			err = h.restoreTarget(ctx, workflow)
		}
		return h.Client, err
	}
	if err == nil {
		h.Client = c
	}
	return c, err
}

// Close stops the server, if this command started it.
func (h *Host) Close() {
	if h.Own != nil {
		_ = h.Own.Close() // The host has logged what went wrong.
	}
}

// RegisterAll loads what serve would. A workflow that does not load is no reason to hold up the others.
func (p *Project) RegisterAll(ctx context.Context, s *trellis.Server) error {
	for _, load := range []func() error{s.RegisterConfigured, func() error { return s.RegisterDiscovered(ctx) }} {
		err := load()
		if _, ok := errors.AsType[*trellis.LoadError](err); ok {
			p.Console.Print(console.Yellow.Of("%v", err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Start submits a run. It is not cut short by an interruption, which would lose the id of a run that has started.
func (h *Host) Start(ctx context.Context, workflow string, s view.Submission) (view.Run, error) {
	limit := ServerTimeout
	if s.Worktree { // a large repository takes its time to check out
		limit = time.Hour
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	return h.Project.Submit(ctx, h.Client, workflow, s)
}

// Submit starts a run, or says that the one with the submission's ID exists and returns that.
func (p *Project) Submit(ctx context.Context, c *apiclient.Client, workflow string, s view.Submission) (view.Run, error) {
	run, created, err := c.SubmitOrGet(ctx, workflow, s)
	if err == nil && !created {
		p.Console.Print(console.Yellow.Of("Run %s already exists (%s), so nothing was started, and it keeps its input. For a new run, give another --id.", run.ID, run.Status))
	} else if err == nil && s.Worktree && !p.Remote() && git.Dirty(ctx, s.Workspace) {
		p.Console.Print(console.Yellow.Of("The run's worktree starts from HEAD, without the uncommitted changes in %s.", s.Workspace))
	}
	return run, err
}

// Log is the log of a host that serves one command. It shows warnings and what authors' code prints.
func (p *Project) Log(set *settings.Settings) zerolog.Logger {
	level, _ := logging.ParseLevel(set.LogLevel) // The settings are valid.
	return zerolog.New(consoleLog{p.Console, level == zerolog.DebugLevel}).Level(level).With().Timestamp().Logger()
}

type consoleLog struct {
	console *console.Console
	verbose bool
}

func (g consoleLog) Write(p []byte) (int, error) {
	var event struct{ Level, Stream, Message string }
	if err := json.Unmarshal(p, &event); err != nil {
		return 0, err
	}
	switch {
	case event.Stream != "":
		g.console.Print(console.Faint.Of("  %s │ ", event.Stream), console.Plain.Of("%s", event.Message))
	case g.verbose || event.Level != zerolog.LevelInfoValue:
		var line bytes.Buffer
		if _, err := logging.Console(&line, false).Write(p); err != nil {
			return 0, err
		}
		g.console.Print(console.Faint.Of("%s", strings.TrimSpace(line.String())))
	}
	return len(p), nil
}
