// Package oracle builds the request for `trellis once --about`: a question about a run, with the run's records.
package oracle

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/trellis-flow/trellis/graph/steps"
	"github.com/trellis-flow/trellis/internal/cli/follow"
	"github.com/trellis-flow/trellis/internal/cli/project"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// These bound what the oracle is given of each kind of record: the latest so many, each cut to a width.
const (
	maxRecords = 200
	maxWidth   = 1000
)

// Prepare makes req a question about a run. It only reads from the server.
func Prepare(ctx context.Context, p *project.Project, id string, req *wire.AgentRequest) error {
	c, err := p.Connect(ctx)
	if err != nil {
		return err
	}
	if id, err = c.Resolve(ctx, id); err != nil {
		return err
	}
	var activity []string
	var prose string // the session whose chunks of text the last line is gathering
	run, err := follow.Run(ctx, follow.Options{
		Client: c, Console: p.Console, Run: id, Transcripts: true, Once: true, Flush: func() {},
		Items: func(items []follow.Item) {
			for _, item := range items {
				switch chunk, was := item.Chunk, prose; {
				case chunk == nil:
					activity, prose = append(activity, fmt.Sprintf("%s %s: %s", item.Node, cmp.Or(item.Log.By, "log"), item.Log.Text)), ""
				case chunk.Kind == wire.ChunkText && chunk.Session == was:
					activity[len(activity)-1] += chunk.Text
				case chunk.Kind != wire.ChunkThought:
					activity, prose = append(activity, fmt.Sprintf("%s %s %s: %s", item.Node, chunk.Agent, chunk.Kind, chunk.Text)), ""
					if chunk.Kind == wire.ChunkText {
						prose = chunk.Session
					}
				}
			}
			activity = latest(activity)
		},
	})
	if err != nil {
		return err
	}
	tasks, err := c.AllTasks(ctx, id, "", maxRecords)
	if err != nil {
		return err
	}
	open, err := c.Requests(ctx, view.RequestQuery{Run: id})
	if err != nil {
		return err
	}

	oracle := steps.Oracle()
	req.Name, req.Permissions = oracle.Name, wire.PermitReadOnly
	req.Instructions = strings.TrimSpace(oracle.Instructions + "\n\n" + req.Instructions)
	if !p.Remote() {
		req.Dir = cmp.Or(req.Dir, run.Workspace)
	}
	input, output := run.Input, run.Output
	run.Input, run.Output = nil, nil
	req.Prompt += records("run", []view.Run{run}) + records("input_and_output", []json.RawMessage{input, output}) +
		records("first_tasks", tasks) + records("open_questions", open.Requests) + records("latest_activity", activity)
	return nil
}

func latest[T any](items []T) []T { return items[max(0, len(items)-maxRecords):] }

// records puts items between tags, a line of JSON each.
func records[T any](tag string, items []T) string {
	var text strings.Builder
	for _, item := range latest(items) {
		line, _ := json.Marshal(item) //nolint:errchkjson // It came as JSON.
		text.WriteString(ansi.Truncate(string(line), maxWidth, "…") + "\n")
	}
	return fmt.Sprintf("\n\n<%s>\n%s</%s>", tag, text.String(), tag)
}
