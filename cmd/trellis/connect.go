package main

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/settings"
)

// patience is how long a server that is starting, or has gone away, is waited for.
const patience = 2 * time.Minute

// settings reads the settings, with a verb's own flags by their keys in the file.
func (a *app) settings(flags map[string]string) (*settings.Settings, error) {
	all := map[string]string{"data": a.data}
	for key, value := range flags {
		all[key] = value
	}
	return settings.Load(settings.Sources{File: a.config, Flags: all})
}

// namedServer is the URL given in place of the data directory's server, if any.
func (a *app) namedServer() string {
	server := strings.TrimSuffix(cmp.Or(a.server, os.Getenv("TRELLIS_SERVER")), "/")
	if server != "" && !strings.Contains(server, "://") {
		return "http://" + server
	}
	return server
}

// remote reports whether the server is on another machine, where this one's paths mean nothing.
func (a *app) remote() bool {
	u, err := url.Parse(a.namedServer())
	return err == nil && u.Host != "" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
}

// locate finds the running server. If the data directory has none, the error wraps datadir.ErrNoServer.
func (a *app) locate(ctx context.Context) (datadir.Contact, error) {
	set, err := a.settings(nil)
	if err != nil {
		return datadir.Contact{}, err
	}
	contact, err := datadir.Find(set.Data)
	if named := a.namedServer(); named != "" {
		if u, err := url.Parse(named); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return contact, exitf(exitUsage, "%q is no server's URL; write it as http://HOST:PORT", named)
		}
		// The stored token goes to its own server only.
		if named != contact.URL {
			contact = datadir.Contact{URL: named}
		}
		err = nil
	}
	for start := time.Now(); errors.Is(err, datadir.ErrStarting) && time.Since(start) < patience; {
		a.console.Status(console.Faint.Of("Waiting for the server to start"))
		if err := clock.Sleep(ctx, 100*time.Millisecond); err != nil {
			return contact, err
		}
		contact, err = datadir.Find(set.Data)
		a.console.Status()
	}
	if err != nil {
		return contact, exitf(exitNoServer, "%s: %w\nStart one with `%s serve`, or name another with --data DIR or --server URL.", set.Data, err, a.command())
	}
	contact.Token = cmp.Or(set.Token, contact.Token)
	return contact, nil
}

func (a *app) connect(ctx context.Context) (*apiclient.Client, error) {
	contact, err := a.locate(ctx)
	if err != nil {
		return nil, err
	}
	return apiclient.New(contact.URL, contact.Token), nil
}

// reconnect waits for a server that has gone away to be back.
func (a *app) reconnect(ctx context.Context, wait time.Duration) (*apiclient.Client, error) {
	for start := time.Now(); ; {
		c, err := a.connect(ctx)
		if err == nil {
			_, err = c.Health(ctx)
		}
		if err == nil || time.Since(start) > wait {
			return c, err
		}
		if err := clock.Sleep(ctx, 200*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// action is the work of a verb that needs a running server.
type action func(ctx context.Context, c *apiclient.Client, args []string) error

func (a *app) online(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		return do(cmd.Context(), c, args)
	}
}

// onRun is online for a verb whose first argument is a run: do gets its whole id there.
func (a *app) onRun(do action) func(*cobra.Command, []string) error {
	return a.online(func(ctx context.Context, c *apiclient.Client, args []string) (err error) {
		if args[0], err = c.Resolve(ctx, args[0]); err != nil {
			return err
		}
		return do(ctx, c, args)
	})
}
