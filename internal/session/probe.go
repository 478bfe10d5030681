package session

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/internal/wire"
)

// Probe starts an agent in dir and opens a session, but sends no prompt. It returns the
// program's path if that was found, and the agent's name and version if it gave them.
func (r *Runner) Probe(ctx context.Context, profile, dir string) (path, version string, _ error) {
	j := r.newJob(ctx, wire.SessionJob{TaskRef: wire.TaskRef{Run: "probe", Task: "probe"}, Key: rand.Text()}, Unattached{})
	defer j.transcript.close()
	defer j.cleanUp()
	j.probing, j.progress.Profile, j.state.Dir = true, profile, dir
	cmd, err := j.prepare()
	if err == nil {
		err = os.MkdirAll(r.path("sessions"), 0o700)
	}
	if err != nil {
		return "", "", err
	}
	path, cmd.Dir, cmd.Env = cmd.Path, dir, j.agentEnv()
	err = j.runAgent(ctx, cmd)
	if info := j.hello.AgentInfo; info != nil {
		version = strings.TrimSpace(info.Name + " " + info.Version)
	}
	if err != nil {
		err = errors.New(j.secrets.Mask(err.Error()))
	}
	return path, version, err
}

// loginTimeout outlasts the five seconds after which Claude's adapter gives up its own check, and reports nothing.
const loginTimeout = 10 * time.Second

// checkLogin heeds an agent that reports its login. The report comes in its own time, often after the session has opened.
func (j *job) checkLogin(ctx context.Context) error {
	if _, reports := j.hello.AgentCapabilities.Meta["authStatus"]; reports {
		select {
		case <-j.loginReported:
		case <-time.After(loginTimeout):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.loggedOut {
		return j.notLoggedIn("it is not logged in")
	}
	return nil
}

// Unattached is the Host of a session that belongs to no run: nothing is saved, and nobody answers or sends messages.
type Unattached struct{}

// Save implements Host.
func (Unattached) Save(context.Context, wire.Progress) error { return nil }

// Note implements Host.
func (Unattached) Note(wire.Progress) {}

// Admit implements Host.
func (Unattached) Admit(context.Context) (bool, error) { return true, nil }

// Permit implements Host.
func (Unattached) Permit(context.Context, wire.Question) (wire.Reply, error) {
	return wire.Reply{}, nil
}

// Messages implements Host.
func (Unattached) Messages(ctx context.Context, _ int) ([]wire.Message, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}
