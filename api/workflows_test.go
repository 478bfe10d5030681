package api_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/view"
)

const greeting = `package flows

import (
	"context"

	"github.com/trellis-flow/trellis/graph"
)

var Workflow = graph.New("grüße", graph.Node(greet, graph.Start()))

func greet(ctx context.Context) (string, error) { return WORD, nil }
`

func TestWorkflowsAreAddedReplacedAndRemoved(t *testing.T) {
	t.Parallel()
	h := newHost(t, "")
	file := filepath.Join(t.TempDir(), "greet.go")
	write := func(word string) {
		require.NoError(t, os.WriteFile(file, []byte(strings.Replace(greeting, "WORD", word, 1)), 0o600))
	}
	write(`"hello"`)
	added := must(h.AddWorkflow(h.ctx, view.Registration{Target: file + ":Workflow"}))(t)
	assert.Equal(t, added, must(h.Workflow(h.ctx, "grüße"))(t))
	assert.Contains(t, must(h.Source(h.ctx, "grüße"))(t).Files[0].Text, `"hello"`)

	write("nonsense")
	failure := refused(h.ReplaceWorkflow(h.ctx, "grüße", view.Registration{}))(t, 422, "")
	assert.Equal(t, view.CodeLoadFailed, failure.Code)
	assert.Equal(t, "import", failure.Stage)
	assert.Contains(t, failure.Detail, "undefined: nonsense")
	id := h.submit("grüße", "")
	assert.JSONEq(t, `"hello"`, string(h.ends(id, machine.Completed).Output))

	write(`"servus"`)
	assert.NotEqual(t, added.Version, must(h.ReplaceWorkflow(h.ctx, "grüße", view.Registration{}))(t).Version)
	must(h.Rerun(h.ctx, id, "greet"))(t)
	assert.JSONEq(t, `"servus"`, string(h.ends(id, machine.Completed).Output))

	// With replace, the target need not be new, or the one that the name came from.
	put := func(target string) reply {
		return h.send("POST", "/api/workflows?replace=true", `{"target": `+string(mustJSON(target))+`}`)
	}
	write("nonsense")
	assert.Contains(t, put(file+":Workflow").text, "undefined: nonsense")
	write(`"hello"`)
	assert.Equal(t, 200, put(file+":Workflow").StatusCode)
	assert.Equal(t, added, must(h.Workflow(h.ctx, "grüße"))(t))
	moved := filepath.Join(t.TempDir(), "greet.go")
	require.NoError(t, os.Rename(file, moved))
	refused(h.AddWorkflow(h.ctx, view.Registration{Target: moved + ":Workflow"}))(t, 409, "grüße")
	assert.Equal(t, moved+":Workflow", must(h.AddOrReplaceWorkflow(h.ctx, view.Registration{Target: moved + ":Workflow"}))(t).Target)
	require.NoError(t, os.WriteFile(moved, []byte(strings.NewReplacer("WORD", `""`, "grüße", "renamed").Replace(greeting)), 0o600))
	assert.Equal(t, 201, put(moved+":Workflow").StatusCode)
	assert.Len(t, must(h.Workflows(h.ctx))(t), 2)

	assert.Empty(t, must(h.RemoveWorkflow(h.ctx, "grüße", false))(t).TaskIDs)
	refused(h.Workflow(h.ctx, "grüße"))(t, 404, "no workflow")
	assert.True(t, must(h.Runs(h.ctx, view.RunQuery{Workflow: "grüße"}))(t).Runs[0].Unregistered)
}
