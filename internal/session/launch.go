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

// prepare chooses the profile, which then stays the session's, and works out the agent's command.
func (j *job) prepare() (*exec.Cmd, error) {
	name := cmp.Or(j.progress.Profile, j.req.Profile, j.runner.opts.DefaultAgent)
	if name == "" {
		return nil, fmt.Errorf("no agent is chosen: set Profile in the spec, default_agent in trellis.toml, or --agent, to one of %s", j.runner.profileNames())
	}
	configured, ok := j.runner.opts.Agents[name]
	p, builtIn := profile.Find(cmp.Or(configured.Kind, name))
	if !ok && !builtIn {
		return nil, fmt.Errorf("there is no agent profile %q: choose one of %s, or add [agents.%s] to trellis.toml", name, j.runner.profileNames(), name)
	}
	j.progress.Profile = name
	if len(configured.Command) > 0 {
		p.Command = configured.Command
	}

	scratch, err := j.scratch()
	if err != nil {
		return nil, err
	}
	j.launch = &profile.Launch{Command: slices.Clone(p.Command), Env: profile.Inherit(j.secrets.Withhold(os.Environ())), Scratch: scratch, DataDir: j.runner.opts.DataDir}
	maps.Copy(j.launch.Env, configured.Env)
	maps.Copy(j.launch.Env, j.req.Env)
	for _, secret := range j.req.Secrets {
		if j.launch.Env[secret], err = j.secrets.Value(secret); err != nil {
			return nil, fmt.Errorf("Spec.Secrets: %w", err)
		}
	}
	if p.Restricts {
		j.narrowTools()
	}
	// A new process counts from zero, so it is given what is left of each limit.
	rest := j.req
	if rest.MaxTurns > 0 {
		rest.MaxTurns = max(1, rest.MaxTurns-j.progress.Turns)
	}
	if cost := j.progress.CostUSD; cost != nil && *cost < rest.MaxCostUSD {
		rest.MaxCostUSD -= *cost
	}
	if err := p.Prepare(j.launch, &rest); err != nil {
		return nil, fmt.Errorf("agent profile %s: %w", name, err)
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
		return nil, fmt.Errorf("agent profile %s: %w; %s", name, err, remedy)
	}
	cmd := &exec.Cmd{Path: path, Args: j.launch.Command}
	for name, value := range j.launch.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}
