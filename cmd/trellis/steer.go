package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

func (a *app) newSteerCommand() *cobra.Command {
	var message view.Message
	cmd := &cobra.Command{
		Use:   "steer RUN [TASK] TEXT|@FILE|-",
		Short: "Send a message to an agent session that is under way",
		Long: `Send a message to an agent session that is under way. An agent that can be steered gets it in
the middle of its turn, and any other as its next prompt. The session does not end before that.
TASK may be left out if only one has a session. For a child's session, name the child.`,
		Example: `  trellis steer 4f2a "Leave the public API as it is"
  trellis steer 4f2a t3 --interrupt "Stop: that is the wrong database"`,
		Args: cobra.MatchAll(takes("RUN", "TEXT", "[TEXT]"), func(_ *cobra.Command, args []string) error {
			if len(args) == 2 && machine.ParseTaskID(args[1]) > 0 {
				return fmt.Errorf("TEXT is missing after the task %s", args[1])
			}
			return nil
		}),
		ValidArgsFunction: a.complete(runIDs, taskIDs),
		PreRunE: func(cmd *cobra.Command, args []string) (err error) {
			message.Text, err = a.readPrompt(cmd.Context(), args[len(args)-1])
			return err
		},
		RunE: a.onRun(func(ctx context.Context, c *apiclient.Client, args []string) error {
			var task string
			if len(args) == 3 {
				task = args[1]
			}
			sent, err := c.Steer(ctx, args[0], task, message)
			if err != nil {
				return err
			}
			return a.result(sent, fmt.Sprintf("the session %s has stored the message; to see whether it has been delivered: %s show %s %s\n", sent.Session, a.Command(), sent.RunID, sent.TaskID))
		}),
	}
	cmd.Flags().BoolVarP(&message.Interrupt, "interrupt", "i", false, "stop the agent's turn first")
	cmd.Flags().StringVar(&message.Session, "session", "", sessionFlag)
	return a.withJSON(cmd)
}

const sessionFlag = "which of several sessions: its `KEY`, id, label or agent's name"

// describeOpen lists the sessions that have yet to end, with their gauges.
func (a *app) describeOpen(ctx context.Context, c *apiclient.Client, run view.Run) (string, error) {
	if run.Sessions == 0 && run.LimitedUntil.IsZero() {
		return "", nil
	}
	open, err := c.OpenSessions(ctx, run.ID)
	if len(open) == 0 {
		return "", err
	}
	return fmt.Sprintf("\n%s\nTo send an agent a message: %s steer %s %s TEXT\n", sessionTable(open[:min(len(open), shownTasks)]), a.Command(), run.ID, open[0].TaskID), nil
}

func describeMessages(sessions []view.Session) string {
	if !slices.ContainsFunc(sessions, func(s view.Session) bool { return len(s.Messages) > 0 }) {
		return ""
	}
	t := table{{"SENT", "ATTEMPT", "TO", "STATE", "MESSAGE"}}
	for _, s := range sessions {
		for _, m := range s.Messages {
			state := "not delivered"
			if m.Delivered {
				state = "delivered"
			} else if s.Outcome.Open() {
				state = "waiting"
			}
			t.add(localTime(m.Created), s.Attempt, s.Agent, state, clip(strings.TrimSpace(m.Text), 80))
		}
	}
	return "\n" + t.String()
}

func contextUsed(c view.Context) string {
	if c.Size == 0 {
		return "-"
	}
	return fmt.Sprintf("%d%%", 100*c.Used/c.Size)
}

func sessionState(s view.Session) string {
	if !s.LimitedUntil.IsZero() {
		return "usage limit until " + follow.Moment(s.LimitedUntil)
	}
	return string(s.Outcome)
}
