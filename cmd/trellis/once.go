package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/exit"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/cli/oracle"
	"github.com/trellis-flow/trellis/internal/cli/prompt"
	"github.com/trellis-flow/trellis/internal/clock"
	"github.com/trellis-flow/trellis/internal/datadir"
	"github.com/trellis-flow/trellis/internal/session"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

func (a *app) newOnceCommand() *cobra.Command {
	var (
		req         wire.AgentRequest
		tools       []string
		permissions string
		about       string
		quiet       bool
	)
	cmd := &cobra.Command{
		Use:   "once PROMPT|@FILE|-",
		Short: "Run a single agent session",
		Long: `Give an agent a prompt, show its work, ask its questions and print its text.

It needs no server and makes no run. It recovers from a crash of the agent or an outage
of its provider, and ends by saying how to continue the session.

With --about, the agent is given a run's records from the server, and reads its
workspace. The run is not affected.`,
		Example: `  trellis once --agent claude "Why does the build fail?" --tools read,search
  trellis once --agent claude --resume SESSION "Now fix it" --permissions allow
  trellis once --agent claude --about 4f2a "What is it stuck on?"`,
		Args: takes("PROMPT"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var err error
			if req.Prompt, err = a.readPrompt(cmd.Context(), args[0]); err != nil {
				return err
			}
			if permissions != "ask" {
				req.Permissions = wire.Permissions(permissions)
			}
			if cmd.Flags().Changed("tools") {
				req.Tools = []wire.AgentTool{}
				for _, tool := range tools {
					req.Tools = append(req.Tools, wire.AgentTool(tool))
				}
			}
			if cmd.Flags().Changed("resume") && req.Resume == "" || cmd.Flags().Changed("fork") && req.Fork == "" {
				return misuse(cmd, errors.New("the session's id is empty"))
			}
			if err := req.Check(); err != nil {
				return misuse(cmd, err)
			}
			if cmd.Flags().Changed("about") {
				if err := oracle.Prepare(cmd.Context(), &a.Project, about, &req); err != nil {
					return err
				}
			}
			return a.once(cmd.Context(), req, quiet)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&req.Sandbox, "sandbox", false, "confine the agent to its directory and its provider")
	flags.StringVar(&req.Profile, "agent", "", "the agent's `PROFILE` (default: the setting default_agent)")
	flags.StringVarP(&req.Dir, "workspace", "w", "", "`DIR` to work in (default: the session's own, or else the current one)")
	flags.StringVar(&req.Resume, "resume", "", "continue the session `ID`")
	flags.StringVar(&req.Fork, "fork", "", "start from a copy of the session `ID`")
	flags.StringVar(&req.Model, "model", "", "the model's `NAME`, as the agent knows it")
	flags.StringVar(&req.Instructions, "instructions", "", "`TEXT` to add to the agent's system prompt")
	flags.StringSliceVar(&tools, "tools", nil, "allow only these `TOOLS`: read, search, edit, shell, web, delegate")
	flags.StringVar(&permissions, "permissions", "ask", "`POLICY` for permission requests: ask, allow, deny or read_only")
	flags.StringVar(&about, "about", "", "ask about the `RUN`; the agent gets its records, and may only read")
	flags.BoolVar(&req.CanAsk, "can-ask", false, "let the agent ask you questions")
	flags.IntVar(&req.MaxTurns, "max-turns", 0, "stop after `N` replies of the model")
	flags.Float64Var(&req.MaxCostUSD, "budget", 0, "stop after spending `USD`")
	flags.DurationVar(&req.Timeout, "timeout", 0, "stop after `DURATION` (default 3h)")
	flags.BoolVarP(&quiet, "quiet", "q", false, "do not show the agent's work")
	cmd.MarkFlagsMutuallyExclusive("about", "permissions")
	return a.withJSON(cmd)
}

// readPrompt returns an argument, or the text that it names as @FILE or "-".
func (a *app) readPrompt(ctx context.Context, arg string) (string, error) {
	if path, isFile := strings.CutPrefix(arg, "@"); isFile || path == "-" {
		text, _, err := a.readText(ctx, path)
		return string(text), err
	}
	return arg, nil
}

func (a *app) once(ctx context.Context, req wire.AgentRequest, quiet bool) error {
	set, err := a.Settings(nil)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "trellis-once-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	person := &consoleHost{Store: blob.Dir(scratch), console: a.Console, printer: &follow.Printer{Console: a.Console}, quiet: quiet}
	options := session.Configure(set)
	options.Values, options.Log = blob.Values{Store: person, Secrets: set.Secrets}, set.Secrets.Logger(a.Log(set))
	if err := datadir.Create(set.Data); err != nil {
		return err
	}
	runner, err := session.New(options)
	if err != nil {
		return exit.Errorf(exit.Usage, "%w", err)
	}
	request, err := json.Marshal(req)
	if err != nil {
		return exit.Errorf(exit.Usage, "%w", err)
	}
	ticking, done := context.WithCancel(ctx)
	defer done()
	go func() {
		for clock.Sleep(ticking, 250*time.Millisecond) == nil {
			person.printer.Print(nil) // shows the unfinished line of an agent that has gone quiet
		}
	}()
	name := cmp.Or(req.Profile, set.DefaultAgent)
	res, err := runner.RunToEnd(ctx, wire.SessionJob{
		TaskRef:     wire.TaskRef{Run: "once", Task: "once", Node: "once", Attempt: 1},
		SessionCall: wire.SessionCall{Agent: cmp.Or(name, "agent"), Request: wire.Inline(request)}, Key: rand.Text(),
	}, person)
	person.printer.Flush()

	if err == nil {
		text := res.Text
		if text != "" && !strings.HasSuffix(text, "\n") {
			text += "\n"
		}
		err = a.result(res, text)
	}
	if res.SessionID != "" {
		a.Console.Print(console.Faint.Of("Took %s · %s. To continue: %s once --agent %s --resume %s PROMPT",
			res.Duration.Round(100*time.Millisecond), spent(res.CostUSD), a.Command(), console.ShellQuote(name), console.ShellQuote(res.SessionID)))
	}
	if err == nil && !res.OK {
		return errors.New(res.Error)
	}
	return err
}

// consoleHost is the person at the console: a session's host, and the store whose transcript they see.
type consoleHost struct {
	blob.Store
	session.Unattached
	console *console.Console
	quiet   bool

	asking  sync.Mutex
	printer *follow.Printer
}

// Permit takes the end of input for no answer.
func (p *consoleHost) Permit(ctx context.Context, q wire.Question) (wire.Reply, error) {
	r := view.Request{Node: "once", Mode: q.Mode, Options: q.Options, Schema: q.Schema, Detail: q.Detail.JSON}
	if err := json.Unmarshal(q.Prompt.JSON, &r.Prompt); err != nil {
		return wire.Reply{}, err
	}
	p.asking.Lock()
	defer p.asking.Unlock()
	if err := ctx.Err(); err != nil { // it was withdrawn while another was asked
		return wire.Reply{}, err
	}
	p.printer.Flush()
	d := p.console.BeginDialogue()
	defer d.Close()
	prompt.Show(d.Say, r)
	answer, err := prompt.Read(ctx, d, r)
	if errors.Is(err, io.EOF) {
		err = nil
	} else if err != nil {
		d.Say(console.Faint.Of("  That question was withdrawn."))
	}
	return wire.Reply{Value: wire.Inline(answer)}, err
}

func (p *consoleHost) Append(ctx context.Context, run, stream string, lines ...[]byte) error {
	if stream == wire.LogStream {
		return p.Store.Append(ctx, run, stream, lines...)
	}
	if p.quiet {
		return nil
	}
	items := make([]follow.Item, len(lines))
	for i, line := range lines {
		if err := json.Unmarshal(line, &items[i].Chunk); err != nil {
			return err
		}
		items[i].Time = items[i].Chunk.Time
	}
	p.printer.Print(items)
	return nil
}
