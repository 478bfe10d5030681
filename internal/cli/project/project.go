// Package project finds the server that a command talks to, or starts one, and registers targets there.
package project

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/settings"
)

// Project is where a command looks for its settings and its server. Empty fields have their defaults.
type Project struct {
	// Config is the settings file, Data the data directory, and Server the URL of a server to use in place of that directory's.
	Config, Data, Server string
	Console              *console.Console
}

// ServerTimeout is how long a server that is starting, or has gone away, is waited for.
const ServerTimeout = 2 * time.Minute

// Settings reads the settings, with a command's own flags by their keys in the file.
func (p *Project) Settings(flags map[string]string) (*settings.Settings, error) {
	all := map[string]string{"data": p.Data}
	maps.Copy(all, flags)
	return settings.Load(settings.Sources{File: p.Config, Flags: all})
}

// NamedServer is the URL given in place of the data directory's server, if any.
func (p *Project) NamedServer() string {
	server := strings.TrimSuffix(cmp.Or(p.Server, os.Getenv("TRELLIS_SERVER")), "/")
	if server != "" && !strings.Contains(server, "://") {
		return "http://" + server
	}
	return server
}

// Remote reports whether the server is on another machine, where this one's paths mean nothing.
func (p *Project) Remote() bool {
	u, err := url.Parse(p.NamedServer())
	return err == nil && u.Host != "" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
}

// Locate finds the running server. If the data directory has none, the error wraps datadir.ErrNoServer.
func (p *Project) Locate(ctx context.Context) (datadir.Contact, error) {
	set, err := p.Settings(nil)
	if err != nil {
		return datadir.Contact{}, err
	}
	contact, err := datadir.Find(set.Data)
	if named := p.NamedServer(); named != "" {
		if u, err := url.Parse(named); err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") {
			return contact, exit.Errorf(exit.Usage, "%q is not a server's URL; write it as http://HOST:PORT", named)
		}
		// The stored token goes to its own server only.
		if named != contact.URL {
			contact = datadir.Contact{URL: named}
		}
		err = nil
	}
	for start := time.Now(); errors.Is(err, datadir.ErrStarting) && time.Since(start) < ServerTimeout; {
		p.Console.Status(console.Faint.Of("Waiting for the server to start"))
		if err := clock.Sleep(ctx, 100*time.Millisecond); err != nil {
			return contact, err
		}
		contact, err = datadir.Find(set.Data)
		p.Console.Status()
	}
	if err != nil {
		return contact, exit.Errorf(exit.NoServer, "%s: %w\nStart one with `%s serve`, or name another with --data DIR or --server URL.", set.Data, err, p.Command())
	}
	contact.Token = cmp.Or(set.Token, contact.Token)
	return contact, nil
}

// Connect returns a client for the running server.
func (p *Project) Connect(ctx context.Context) (*apiclient.Client, error) {
	contact, err := p.Locate(ctx)
	if err != nil {
		return nil, err
	}
	return apiclient.New(contact.URL, contact.Token), nil
}

// Reconnect waits for a server that has gone away to be back.
func (p *Project) Reconnect(ctx context.Context, wait time.Duration) (*apiclient.Client, error) {
	for start := time.Now(); ; {
		c, err := p.Connect(ctx)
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

// Command is how to reach the same server in another call.
func (p *Project) Command() string {
	return "trellis" + flagArgs([][2]string{{"config", p.Config}, {"data", p.Data}, {"server", p.Server}})
}

// flagArgs returns the flags that have a value, as they are typed.
func flagArgs(flags [][2]string) (text string) {
	for _, flag := range flags {
		if flag[1] != "" {
			text += " --" + flag[0] + " " + console.ShellQuote(flag[1])
		}
	}
	return text
}
