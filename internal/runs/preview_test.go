package runs

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/blob"
	"github.com/trellis-flow/trellis/internal/machine"
	"github.com/trellis-flow/trellis/internal/wire"
)

type countedStore struct {
	blob.Store
	reads []int64
}

func (s *countedStore) Get(ctx context.Context, run, hash string, offset, size int64) ([]byte, error) {
	s.reads = append(s.reads, size)
	return s.Store.Get(ctx, run, hash, offset, size)
}

func TestPreviewsOfAFanOutTakeOneReadAndNoLargeValue(t *testing.T) {
	store := &countedStore{Store: blob.Dir(t.TempDir())}
	values := blob.Values{Store: store}
	payloads := []*wire.Value{{}, new(wire.Text("small")), new(wire.Text(strings.Repeat("x", wire.InlineLimit)))}
	for i := range 1000 {
		payloads = append(payloads, new(wire.Text(fmt.Sprintf("%04d%s", i, strings.Repeat("é", 997)))))
	}
	require.NoError(t, values.Shrink(t.Context(), "r", wire.InlineLimit, payloads...))
	var tasks []*machine.Task
	for _, v := range payloads {
		tasks = append(tasks, &machine.Task{Payload: v.Preview()})
	}

	got := previews(t.Context(), values, "r", tasks)
	assert.Equal(t, []string{"", `"small"`, ""}, got[:3])
	assert.Equal(t, `"0500`+strings.Repeat("é", 77)+"…", got[503])
	assert.Empty(t, got[1002], "it lies beyond what a page may read")
	require.Len(t, store.reads, 1)
	assert.LessOrEqual(t, store.reads[0], int64(previewBytes))
}
