package session

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/sandbox"
	"github.com/trellis-flow/trellis/internal/sandbox/gitcopy"
	"github.com/trellis-flow/trellis/internal/sandbox/proxy"
	"github.com/trellis-flow/trellis/internal/session/profile"
	"github.com/trellis-flow/trellis/internal/wire"
	"github.com/trellis-flow/trellis/internal/workspace/git"
)

func (j *job) sandboxed() bool { return j.req.Sandbox || j.runner.opts.Sandbox.Always }

// sweepSandboxes brings out the commits of agents whose host has died.
func (r *Runner) sweepSandboxes() error {
	ctx := context.Background()
	return sandbox.Sweep(ctx, r.path("sandboxes"), func(task wire.TaskRef, note string) {
		r.opts.Log.Warn().Str("run", task.Run).Msg(note)
		_ = r.opts.Values.Log(ctx, task.Run, task.LogEntry(wire.FromEngine, note)) // the host's log has it
	})
}

// fitSandbox notes what a launch needs there. Of the variables that it has inherited, it takes the credentials of others away.
func (j *job) fitSandbox(p profile.Profile, l *profile.Launch, given []string) error {
	if _, err := sandbox.Find(); err != nil {
		return err
	}
	if l.Sandbox = new(profile.Needs); p.Needs != nil {
		*l.Sandbox = p.Needs(l)
	}
	l.Withheld = sandbox.Withhold(l.Env, slices.Concat(given, l.Sandbox.Variables, j.runner.opts.Sandbox.Env))
	return nil
}

// keptRefs is the folder for the refs that the agent may not move. A session's worktree has one, and any other call its own.
func (j *job) keptRefs() string {
	if j.tree != nil {
		return gitcopy.Folder + git.Tail(j.tree.Path) + "/"
	}
	return fmt.Sprintf("%s%s/%s-%.6s/", gitcopy.Folder, git.Slug(j.Run), git.Slug(j.Task), digest(j.Key))
}

// confine returns the command that runs cmd in a sandbox. If it succeeds, leaveSandbox must be called.
func (j *job) confine(ctx context.Context, cmd *exec.Cmd) (*exec.Cmd, error) {
	o := j.runner.opts
	var worktrees []string
	if err := blob.Wait(ctx, func() (err error) {
		worktrees, err = o.Worktrees.Dirs(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	p := &sandbox.Policy{
		Sandbox: o.Sandbox, SettingsFile: o.SettingsFile, Secret: slices.Concat([]string{o.DataDir}, datadir.Beside(o.DataDir), worktrees, o.SecretPaths), Task: j.TaskRef,
		Dir: j.state.Dir, Workspace: j.Workspace, ReadOnly: j.launch.ReadOnly, Env: j.launch.Env, Needs: j.launch.Sandbox.Needs,
		Refs: j.keptRefs(),
	}
	p.Needs.Read = append(slices.Clip(p.Needs.Read), j.launch.Scratch)
	for _, server := range j.req.MCPServers {
		if host := proxy.HostOf(server.URL); host != "" {
			p.Needs.Hosts = append(p.Needs.Hosts, host)
		}
	}
	box, err := sandbox.New(ctx, j.runner.path("sandboxes", rand.Text()), cmd.Path, p)
	if err != nil {
		return nil, err
	}
	j.box = box
	if cmd, err = box.Command(cmd); err != nil {
		j.leaveSandbox(ctx)
		return nil, err
	}
	hosts := map[string]bool{}
	for _, host := range slices.Concat(p.Needs.Hosts, p.Hosts) {
		hosts[strings.TrimSuffix(host, ":443")] = true
	}
	text := "In a sandbox, which can write to " + box.Root()
	if p.ReadOnly {
		text = "In a sandbox, which can only read " + box.Root()
	}
	text += " and reach " + strings.Join(append([]string{"Trellis's tools"}, slices.Sorted(maps.Keys(hosts))...), ", ")
	if len(j.launch.Withheld) > 0 {
		text += "; unless env under [sandbox] names them, it does not get " + strings.Join(j.launch.Withheld, ", ")
	}
	j.transcript.notice("%s", text)
	return cmd, nil
}

// attachSandbox serves the sandbox of an agent that has been started, if it has one.
func (j *job) attachSandbox(ctx context.Context) (err error) {
	if j.box == nil {
		return nil
	}
	notice := func(text string) { j.transcript.notice("%s", text) }
	if j.toolPort, err = j.box.Attach(ctx, notice, j.halt); err == nil || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	killed, _ := j.exitError()
	if err = sandbox.Explain(j.agent.Stderr(), err); killed {
		return unknownError{err}
	}
	return stopf(wire.StopSetup, "%v", err)
}

// leaveSandbox comes after the agent's end, and before anything runs git in its directory. A failure does not cost the session: its files are in place.
func (j *job) leaveSandbox(ctx context.Context) {
	if j.box == nil {
		return
	}
	j.box.Detach()
	var notes []string
	err := awaitSpace(ctx, func() error {
		more, err := j.box.Close(context.WithoutCancel(ctx))
		notes = append(notes, more...)
		return err
	})
	if err != nil {
		notes = append(notes, j.box.Keep(err))
	}
	for _, note := range notes {
		j.transcript.notice("%s", note)
		_ = j.logf(ctx, wire.FromEngine, "%s", note)
	}
}

// explainRefusal returns a notice for the first tool whose output shows a refusal that only the kernel has seen. It needs j.mu.
func (j *job) explainRefusal(output string) (chunks []wire.Chunk) {
	if j.box == nil {
		return nil
	}
	output = strings.ToLower(output)
	for _, refusal := range [][2]string{
		{syscall.EROFS.Error(), "The sandbox refused a write; to allow it, add the path to write under [sandbox] in trellis.toml"},
		{syscall.ENETUNREACH.Error(), "The sandbox refused a direct connection; a program must go through $HTTPS_PROXY, to one of hosts under [sandbox] in trellis.toml"},
		{"connection refused", `The sandbox has a loopback of its own; to let it reach a port of the host's, add "127.0.0.1:PORT" to hosts under [sandbox] in trellis.toml`},
	} {
		if strings.Contains(output, refusal[0]) && !slices.Contains(j.explained, refusal[0]) {
			j.explained, chunks = append(j.explained, refusal[0]), append(chunks, wire.Chunk{Kind: wire.ChunkNotice, Text: refusal[1]})
		}
	}
	return chunks
}
