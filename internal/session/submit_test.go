package session

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/wire"
)

const dateSchema = `{"type":"object","properties":{"due":{"type":"string","format":"date-time"}}}`

func TestAValueThatWouldNotDecodeIsRepairedInItsSession(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[[reply]]
turn = 1
steps = [{submit = {due = "2031-03-04"}}]
[[reply]]
match = "^No value has been accepted: due must be a date and time"
steps = [{submit = {due = "2031-03-04T00:00:00Z"}}]`)
	res := r.call(wire.AgentRequest{Schema: json.RawMessage(dateSchema)})
	require.Equal(t, `{"due":"2031-03-04T00:00:00Z"}`, string(res.Value), res.Error)
}

func TestAGoodValueOutlastsABadOne(t *testing.T) {
	t.Parallel()
	r := newRig(t, `[[reply]]
turn = 1
steps = [{submit = {due = "2031-03-04T00:00:00Z"}}, {submit = {due = 1}}]`)
	res := r.call(wire.AgentRequest{Schema: json.RawMessage(dateSchema)})
	require.Equal(t, `{"due":"2031-03-04T00:00:00Z"}`, string(res.Value), res.Error)
	require.Contains(t, r.shown(wire.ChunkToolResult), "accepted before stands")
}
