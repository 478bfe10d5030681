package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/logging"
	"github.com/trellis-flow/trellis/internal/settings"
)

// handover is how long a server that has gone away gets to come back before this command takes its place.
const handover = 10 * time.Second

// hostFlags are the flags of a verb that may start a host.
type hostFlags struct{ listen, temporal, namespace, blobs, agent, logLevel string }

func (h *hostFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&h.listen, "listen", "", "`ADDR` for the API (serve: 127.0.0.1:7420; otherwise a free port)")
	flags.StringVar(&h.temporal, "temporal", "", "`ADDR` of a Temporal server to use instead of starting one")
	flags.StringVar(&h.namespace, "namespace", "", "Temporal's namespace `NAME`")
	flags.StringVar(&h.blobs, "blobs", "", "`STORE` that all hosts share: a directory or s3://BUCKET/PREFIX")
	flags.StringVar(&h.agent, "agent", "", "`PROFILE` for agents that name none")
	flags.StringVar(&h.logLevel, "log-level", "", "`LEVEL`: debug, info, warn or error")
}

func (h *hostFlags) byKey() map[string]string {
	return map[string]string{
		"listen": h.listen, "temporal": h.temporal, "namespace": h.namespace, "blobs": h.blobs, "default_agent": h.agent, "log_level": h.logLevel,
	}
}

// spelled returns the flags that a later host needs too, to go on with a run.
func (h *hostFlags) spelled() (text string) {
	for _, flag := range [][2]string{{"temporal", h.temporal}, {"namespace", h.namespace}, {"blobs", h.blobs}, {"agent", h.agent}} {
		if flag[1] != "" {
			text += " --" + flag[0] + " " + shellWord(flag[1])
		}
	}
	return text
}

func (a *app) hostConfig(h hostFlags, log zerolog.Logger) trellis.Config {
	return trellis.Config{
		File: a.config, Data: a.data, Listen: h.listen, Temporal: h.temporal, Namespace: h.namespace, Blobs: h.blobs, Agent: h.agent, Log: &log,
	}
}

// registrar gives a host its workflows, before it serves.
type registrar func(context.Context, *trellis.Server) error

// host is the data directory's server or, if there was none, one that lasts until it is closed.
type host struct {
	*apiclient.Client
	// own is nil while the server is another process's.
	own *trellis.Server

	app      *app
	flags    hostFlags
	settings *settings.Settings
	register registrar
}

// openHost calls register only if it has to start the server, now or when the one that it found has gone.
func (a *app) openHost(ctx context.Context, flags hostFlags, register registrar) (*host, error) {
	set, err := a.settings(flags.byKey())
	if err != nil {
		return nil, err
	}
	h := &host{app: a, flags: flags, settings: set, register: register}
	if h.Client, err = a.connect(ctx); errors.Is(err, datadir.ErrNoServer) {
		err = h.start(ctx)
	}
	if err != nil {
		return nil, err
	}
	if ignored := flags.spelled(); h.own == nil && ignored != "" {
		a.console.Print(console.Yellow.Of("A server is running, and its own settings apply instead of%s.", ignored))
	}
	return h, nil
}

func (h *host) start(ctx context.Context) error {
	a, flags := h.app, h.flags
	flags.listen = cmp.Or(flags.listen, "127.0.0.1:0")
	server, err := trellis.New(a.hostConfig(flags, a.guestLog(h.settings)))
	if err != nil {
		return err
	}
	defer a.console.Status()
	a.console.Status(console.Faint.Of("Building"))
	var info trellis.Info
	if err = h.register(ctx, server); err == nil {
		a.console.Status(console.Faint.Of("Starting a server"))
		go server.Serve(context.WithoutCancel(ctx)) //nolint:errcheck // Ready returns its error.
		info, err = server.Ready(ctx)
	}
	if err != nil {
		_ = server.Close()
		if is[*datadir.LockedError](err) { // Another command was quicker.
			h.Client, err = a.connect(ctx)
		}
		return err
	}
	h.own, h.Client = server, apiclient.New(info.URL, info.Token)
	return nil
}

// reconnect takes over from a server that stays away, as one that belonged to another `trellis run` does.
func (h *host) reconnect(ctx context.Context) (*apiclient.Client, error) {
	if h.own != nil {
		_, err := h.own.Ready(ctx)
		return h.Client, err
	}
	wait := handover
	if h.app.namedServer() != "" {
		wait = patience
	}
	c, err := h.app.reconnect(ctx, wait)
	if errors.Is(err, datadir.ErrNoServer) {
		h.app.console.Print(console.Yellow.Of("The server has stopped. Starting one for this run."))
		err = h.start(ctx)
		return h.Client, err
	}
	if err == nil {
		h.Client = c
	}
	return c, err
}

func (h *host) close() {
	if h.own != nil {
		_ = h.own.Close() // The host has logged what went wrong.
	}
}

// registerProject loads what serve would. A workflow that does not load is no reason to hold up the others.
func (a *app) registerProject(ctx context.Context, s *trellis.Server) error {
	for _, load := range []func() error{s.RegisterConfigured, func() error { return s.RegisterDiscovered(ctx) }} {
		if err := load(); is[*trellis.LoadError](err) {
			a.console.Print(console.Yellow.Of("%v", err))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// guestLog is the log of a host that serves one command. It shows warnings and what authors' code prints.
func (a *app) guestLog(set *settings.Settings) zerolog.Logger {
	level, _ := logging.ParseLevel(set.LogLevel) // The settings are valid.
	return zerolog.New(guestLog{a.console, level == zerolog.DebugLevel}).Level(level).With().Timestamp().Logger()
}

type guestLog struct {
	console *console.Console
	verbose bool
}

func (g guestLog) Write(p []byte) (int, error) {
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
