package events

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trellis-flow/trellis/internal/view"
)

func next(t *testing.T, s *Subscription) view.Event {
	t.Helper()
	e, err := s.Next(t.Context())
	require.NoError(t, err)
	return e
}

func TestASlowReaderHoldsUpNobodyAndIsToldToResync(t *testing.T) {
	t.Parallel()
	h := NewHub()
	quick, slow, behind := h.Subscribe(""), h.Subscribe(""), h.Subscribe("")
	for i := range ringSize + 1 {
		if i == ringSize {
			assert.Equal(t, "0", next(t, behind).RunID, "a whole ring behind, it has missed nothing")
		}
		h.Publish(view.Event{Type: view.EventRun, RunID: strconv.Itoa(i)})
		require.Equal(t, strconv.Itoa(i), next(t, quick).RunID)
	}
	assert.Equal(t, view.EventResync, next(t, slow).Type)
	h.Publish(view.Event{Type: view.EventPool})
	assert.Equal(t, view.EventPool, next(t, slow).Type)
}

func TestAReaderResumesOnlyIfNothingWasLeftOut(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		h := NewHub()
		assert.False(t, h.HasReaders())
		s := h.Subscribe("")
		position := s.Position()
		s.Close()
		h.Publish(view.Event{Type: view.EventPool})

		time.Sleep(linger - time.Second)
		s = h.Subscribe(position)
		assert.Equal(t, view.EventPool, next(t, s).Type)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		_, err := s.Next(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		s.Close()

		time.Sleep(linger)
		assert.False(t, h.HasReaders())
		for _, id := range []string{position, "nonsense", h.Subscribe("").Position() + "0"} {
			assert.Equal(t, view.EventResync, next(t, h.Subscribe(id)).Type, id)
		}
	})
}
