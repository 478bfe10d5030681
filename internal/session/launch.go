package session

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (r *Runner) checkProfiles() error {
	builtIn := strings.Join(profile.Names(), ", ")
	for _, name := range slices.Sorted(maps.Keys(r.opts.Agents)) {
		a := r.opts.Agents[name]
		switch _, known := profile.Find(cmp.Or(a.Kind, name)); {
		case !known && a.Kind != "":
			return fmt.Errorf("[agents.%s] has the kind %q; it must be one of %s", name, a.Kind, builtIn)
		case !known && len(a.Command) == 0:
			return fmt.Errorf("[agents.%s] needs a command, or a kind: one of %s", name, builtIn)
		}
	}
	return nil
}

// Profiles lists the built-in profiles and the configured ones, in order.
func Profiles(configured map[string]Agent) []string {
	names := slices.AppendSeq(profile.Names(), maps.Keys(configured))
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *Runner) profileNames() string { return strings.Join(Profiles(r.opts.Agents), ", ") }

// prepare works out the agent's command. Before the call's first prompt, it checks that each fallback could take over.
func (j *job) prepare() (cmd *exec.Cmd, err error) {
	if j.progress.Profile == "" {
		return nil, fmt.Errorf("no agent is chosen: set Profile in the spec, default_agent in trellis.toml, or --agent, to one of %s", j.runner.profileNames())
	}
	if j.saved.State.IsZero() {
		for _, name := range j.req.Fallback {
			req := j.req
			req.Model, req.ForkAt = "", ""
			if _, _, err := j.launchOf(name, &req); err != nil {
				return nil, fmt.Errorf("Spec.Fallback: %w", err)
			}
		}
	}
	j.launch, cmd, err = j.launchOf(j.progress.Profile, &j.req)
	return cmd, err
}

// launchOf fits a profile to a request, whose Tools it may narrow.
func (j *job) launchOf(name string, req *wire.AgentRequest) (*profile.Launch, *exec.Cmd, error) {
	configured, ok := j.runner.opts.Agents[name]
	p, builtIn := profile.Find(cmp.Or(configured.Kind, name))
	if !ok && !builtIn {
		return nil, nil, fmt.Errorf("there is no agent profile %q: choose one of %s, or add [agents.%s] to trellis.toml", name, j.runner.profileNames(), name)
	}
	if len(configured.Command) > 0 {
		p.Command = configured.Command
	}

	scratch, err := j.scratch()
	if err != nil {
		return nil, nil, err
	}
	l := &profile.Launch{Command: slices.Clone(p.Command), Env: profile.Inherit(j.secrets.Withhold(os.Environ())), Scratch: scratch, DataDir: j.runner.opts.DataDir}
	maps.Copy(l.Env, configured.Env)
	maps.Copy(l.Env, req.Env)
	for _, secret := range req.Secrets {
		if l.Env[secret], err = j.secrets.Value(secret); err != nil {
			return l, nil, fmt.Errorf("Spec.Secrets: %w", err)
		}
	}
	profile.BypassProxy(l.Env)
	if j.sandboxed() {
		if err := j.fitSandbox(p, l, slices.Concat(slices.Collect(maps.Keys(configured.Env)), slices.Collect(maps.Keys(req.Env)), req.Secrets)); err != nil {
			return l, nil, err
		}
	}
	if p.Restricts {
		narrowTools(req)
	}
	// A new process counts from zero, so it is given what is left of each limit.
	rest := *req
	if rest.MaxTurns > 0 {
		rest.MaxTurns = max(1, rest.MaxTurns-j.progress.Turns)
	}
	if cost := j.progress.CostUSD; cost != nil && *cost < rest.MaxCostUSD {
		rest.MaxCostUSD -= *cost
	}
	if err := p.Prepare(l, &rest); err != nil {
		return l, nil, fmt.Errorf("agent profile %s: %w", name, err)
	}

	path, err := exec.LookPath(p.Command[0])
	if err == nil {
		path, err = filepath.Abs(path) // the agent starts elsewhere
	}
	if err != nil {
		remedy := fmt.Sprintf("check the command of [agents.%s] in trellis.toml", name)
		if len(configured.Command) == 0 && p.Package != "" {
			remedy = "install it with: npm install -g " + p.Package
		} else if len(configured.Command) == 0 {
			remedy = "put the trellis command on PATH"
		}
		return l, nil, fmt.Errorf("agent profile %s: %w; %s", name, err, remedy)
	}
	return l, &exec.Cmd{Path: path, Args: l.Command}, nil
}
