package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/graph"
	"github.com/trellis-flow/trellis/graph/agent"
	"github.com/trellis-flow/trellis/internal/cli/apiclient"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/testkit/faketest"
	"github.com/trellis-flow/trellis/internal/view"
	"github.com/trellis-flow/trellis/internal/wire"
)

// readChunks reads up to the chunk whose text is until, or else to the end.
func readChunks(t *testing.T, stream *apiclient.Stream[view.Chunk], until string) (chunks []view.Chunk) {
	t.Helper()
	defer stream.Close()
	for {
		chunk, err := stream.Next()
		if until == "" && errors.Is(err, io.EOF) {
			return chunks
		}
		require.NoError(t, err)
		if chunks = append(chunks, chunk); until != "" && chunk.Text == until {
			return chunks
		}
	}
}

func TestASessionIsFollowedPermittedAndAccountedFor(t *testing.T) {
	t.Parallel()
	scripted := faketest.New(t, `
[[reply]]
steps = [{ think = "First\n\nthings first." }, { write = "out.txt", text = "x", permission = true }, { cost = 0.25 }]
say = "Written."`)
	h := newHost(t, fmt.Sprintf("default_agent = 'scripted'\n[agents.scripted]\ncommand = %s", mustJSON(scripted.Command)),
		graph.New("scribe", graph.Node(func(ctx context.Context) (string, error) {
			result, err := agent.Run(ctx, agent.Spec{Name: "writer"}, "Write.")
			return result.Text, err
		}, graph.Name("write"), graph.Start())))
	id := must(h.Submit(h.ctx, "scribe", view.Submission{Workspace: t.TempDir()}))(t).ID

	live := must(h.Transcript(h.ctx, id, "t1", "", true))(t)
	heard := readChunks(t, live, "First\n\nthings first.")
	resumed := must(h.Transcript(h.ctx, id, "t1", live.LastID, true))(t)
	r := h.asks(id, 1)[0]
	assert.Equal(t, wire.ModePermission, r.Mode)
	assert.Contains(t, string(r.Detail), "out.txt")
	assert.NotEmpty(t, readChunks(t, must(h.Transcript(h.ctx, id, "t1", "", false))(t), ""), "without follow it ends, though the task has not")
	h.answer(r, string(mustJSON(r.Options[0])))

	heard = append(heard, readChunks(t, resumed, "")...)
	assert.Equal(t, new(0.25), h.ends(id, machine.Completed).CostUSD)
	assert.Equal(t, readChunks(t, must(h.Transcript(h.ctx, id, "t1", "", true))(t), ""), heard, "no gap and no repeat")
	refused(h.Transcript(h.ctx, id, "t1", "nowhere", true))(t, 400, "position")

	manifest := must(h.Manifest(h.ctx, id))(t)
	require.Len(t, manifest.Sessions, 1)
	row := manifest.Sessions[0]
	assert.Equal(t, []any{"writer", "write", machine.SessionOK, heard[0].Session}, []any{row.Agent, row.Node, row.Outcome, row.Key})
	assert.NotEmpty(t, row.SessionID)
	for _, cost := range []*float64{row.CostUSD, manifest.CostUSD, manifest.Nodes["write"].CostUSD, must(h.Task(h.ctx, id, "t1"))(t).CostUSD} {
		assert.Equal(t, new(0.25), cost)
	}
}
