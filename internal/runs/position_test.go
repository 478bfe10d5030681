package runs

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/protocol"
)

// Runs submitted in the same millisecond are tied, and many moves into one gap use up a float's precision.
func TestARunLandsAtItsIndex(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		queue := make([]protocol.QueueEntry, 1+random.IntN(8))
		at := 1.9e12
		for i := range queue {
			at += float64(random.IntN(2))
			queue[i] = protocol.QueueEntry{Run: strconv.Itoa(i), Position: at}
		}
		usual := random.IntN(len(queue) + 2)
		for range 100 {
			from, to := random.IntN(len(queue)), cmp.Or(random.IntN(2)*random.IntN(len(queue)), usual)
			want := slices.Insert(slices.Delete(order(queue), from, from+1), min(to, len(queue)-1), queue[from].Run)
			for _, move := range insertAt(queue, queue[from], to) {
				queue[slices.Index(order(queue), move.Run)] = move
			}
			slices.SortFunc(queue, func(a, b protocol.QueueEntry) int {
				return cmp.Or(cmp.Compare(a.Position, b.Position), cmp.Compare(a.Run, b.Run))
			})
			require.Equal(t, want, order(queue))
		}
	}
}

func order(queue []protocol.QueueEntry) (ids []string) {
	for _, e := range queue {
		ids = append(ids, e.Run)
	}
	return ids
}
