// Package nightly does one job in every repository of its workspace, four at a time and each in a child run,
// and writes a report. Once a repository that failed is mended, `trellis retry RUN --tolerated` does that one again.
package nightly

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/trellis-flow/trellis/graph"
)

// Workflow is the parent. It calls [Mend], so a server needs both.
var Workflow = graph.New("nightly",
	graph.Node(list, graph.Start(), graph.Quick(), graph.Description("List the repositories")),
	graph.Node(each, graph.Limit(4), graph.Description("Run the job in one of them")),
	graph.Node(report, graph.Join(), graph.Tolerate(), graph.Deadline(6*time.Hour), graph.Description("Write nightly-report.md")),
	graph.Node(record, graph.Finally(), graph.Description("Note in nightly.log how the run ended")),
)

// Report is the run's output.
type Report struct {
	Mended int `json:"mended"`
	// Failed says why, for each repository that failed or was late.
	Failed map[string]string `json:"failed,omitempty"`
	Path   string            `json:"path"`
}

func list(ctx context.Context, to struct{ Each graph.Edge[string] }, _ Job) (graph.Fanout, error) {
	workspace := graph.Task(ctx).Workspace
	found, err := fs.Glob(os.DirFS(workspace), "*/.git")
	if err == nil && len(found) == 0 {
		err = graph.NonRetryable(fmt.Errorf("no directory in %s is a git repository", workspace))
	}
	var branches graph.Fanout
	for _, git := range found {
		branches = append(branches, to.Each(path.Dir(git)))
	}
	return branches, err
}

func each(ctx context.Context, _ struct{ Report graph.Edge[Change] }, repository string) (Change, error) {
	job, err := graph.Input[Job](ctx)
	if err != nil {
		return Change{}, err
	}
	return graph.Call[Change](ctx, "mend", job, graph.In(repository), graph.Title(repository))
}

func report(ctx context.Context, arrivals []graph.Arrival[Change]) (Report, error) {
	r := Report{Failed: map[string]string{}, Path: filepath.Join(graph.Task(ctx).Workspace, "nightly-report.md")}
	var failed, mended strings.Builder
	for _, a := range arrivals {
		var repository string
		if err := json.Unmarshal(a.Key, &repository); err != nil {
			return r, err
		}
		if a.Error != "" {
			r.Failed[repository] = a.Error
			fmt.Fprintf(&failed, "- %s FAILED: %s\n", repository, oneLine(a.Error))
		} else {
			r.Mended++
			fmt.Fprintf(&mended, "- %s, on branch %s: %s\n", repository, a.Value.Branch, oneLine(a.Value.Summary))
		}
	}
	text := fmt.Sprintf("# %d of %d repositories mended\n\n%s%s", r.Mended, len(arrivals), &failed, &mended)
	return r, os.WriteFile(r.Path, []byte(text), 0o644)
}

// record also runs when the run fails or is cancelled, and so has no report.
func record(ctx context.Context, end graph.Ending) error {
	task := graph.Task(ctx)
	log, err := os.OpenFile(filepath.Join(task.Workspace, "nightly.log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(log, time.Now().Format(time.DateTime), task.RunID, oneLine(end.Status+" "+end.Message))
	return errors.Join(err, log.Close())
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
