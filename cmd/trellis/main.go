// Command trellis serves, runs and operates durable workflows.
package main

import (
	"context"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis"
	"github.com/trellis-flow/trellis/internal/cli/console"
	"github.com/trellis-flow/trellis/internal/cli/project"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal does not wait for an orderly stop.
	context.AfterFunc(ctx, stop)
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	os.Exit(a.execute(ctx, os.Args[1:]))
}

// app is one call of the command. Results go to stdout; all else goes through the console, to stderr.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	project.Project
	// json is a flag of the commands that print a result.
	json bool
}

// execute returns the exit code.
func (a *app) execute(ctx context.Context, args []string) int {
	a.Console = console.New(a.stdin, a.stderr)
	defer a.Console.Close()
	root := a.newRootCommand()
	root.SetArgs(allowNegatives(root, args))
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !parsed {
		err = misuse(cmd, err)
	}
	return a.report(ctx, err)
}

func (a *app) newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "trellis",
		Short: "Run graphs of agent work durably",
		Long: `Trellis runs graphs of agent work durably. A run survives crashes, waits days
for an answer, and takes new code without a restart.

Exit codes: 0 success; 1 the run failed or the server refused; 2 wrong usage or a
target that does not load; 3 no server; 130 interrupted, which does not cancel the run.`,
		Example: `  trellis run flows/triage.go:Workflow '{"files": ["a.go"]}'
  trellis serve --watch`,
		Version: trellis.Version(), SilenceErrors: true, SilenceUsage: true,
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.Config, "config", "", "settings `FILE` (default trellis.toml)")
	flags.StringVar(&a.Data, "data", "", "data directory `DIR` (default .trellis)")
	flags.StringVar(&a.Server, "server", "", "`URL` of a server to use in place of the data directory's, with TRELLIS_TOKEN")
	_ = root.MarkPersistentFlagDirname("data") // Fails only for a flag that does not exist.

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, c := range commands {
			c.GroupID = title
			root.AddCommand(c)
		}
	}
	group("Write", a.newInitCommand(), a.newCheckCommand(), a.newBuildCommand())
	group("Run", a.newRunCommand(), a.newSubmitCommand(), a.newAttachCommand(), a.newOnceCommand(), a.newGoCommand())
	group("Inspect", a.newListCommand(), a.newShowCommand(), a.newLogsCommand(), a.newDiffCommand(), a.newCostCommand(), a.newRequestsCommand(), a.newOpenCommand())
	group("Control", a.newAnswerCommand(), a.newSteerCommand(), a.newSignalCommand(), a.newPauseCommand(), a.newResumeCommand(), a.newCancelCommand(), a.newRetryCommand(),
		a.newRerunCommand(), a.newForkCommand(), a.newMoveCommand(), a.newEditCommand(), a.newRemoveCommand(), a.newPruneCommand(), a.newWorktreesCommand())
	group("Trigger", a.newSchedulesCommand(), a.newDeliveriesCommand(), a.newNotificationsCommand())
	group("Host", a.newServeCommand(), a.newWorkerCommand(), a.newWorkflowsCommand(), a.newPoolsCommand(), a.newTokensCommand(),
		a.newMCPCommand(), a.newDoctorCommand(), a.newFakeAgentCommand())
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return a.printf("trellis version %s\n", trellis.Version()) },
	})
	return root
}
