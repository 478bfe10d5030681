// Package events passes hints of change from one host to any number of readers.
// Events wait in a ring, from which each reader takes them at its own pace, so
// a slow reader costs nothing: it is told to resync when the ring has passed it.
package events

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/trellis-flow/trellis/internal/view"
)

const (
	ringSize = 4096
	// linger is how long events are still gathered for a reader that may come back.
	linger = time.Minute
)

// Hub is the meeting point of publishers and readers.
type Hub struct {
	mu sync.Mutex
	// epoch names a stretch of time in which no event was left out. Ids of another mean nothing.
	epoch   string
	last    uint64
	ring    [ringSize]view.Event
	wake    chan struct{}
	readers int
	left    time.Time
}

// NewHub returns a hub with no readers.
func NewHub() *Hub { return &Hub{wake: make(chan struct{})} }

// Publish gives e an id and hands it to the readers. It never blocks.
func (h *Hub) Publish(e view.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last++
	e.ID = h.id(h.last)
	h.ring[h.last%ringSize] = e
	close(h.wake)
	h.wake = make(chan struct{})
}

// HasReaders reports whether anyone reads events, or has just done so. While it is
// false, publishers may save themselves the work of finding out what changed.
func (h *Hub) HasReaders() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hasReaders()
}

func (h *Hub) hasReaders() bool { return h.readers > 0 || time.Since(h.left) < linger }

func (h *Hub) id(n uint64) string { return h.epoch + "-" + strconv.FormatUint(n, 10) }

// Subscribe returns a reader of the events after the one with the given id, or from
// now on if that is empty. With an id that is not known, the first event is a resync.
func (h *Hub) Subscribe(after string) *Subscription {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.hasReaders() {
		h.epoch = strings.ToLower(rand.Text()[:8])
	}
	h.readers++
	s := &Subscription{hub: h, seen: h.last}
	if after != "" {
		epoch, number, _ := strings.Cut(after, "-")
		n, err := strconv.ParseUint(number, 10, 64)
		if s.lost = err != nil || epoch != h.epoch || n > h.last; !s.lost {
			s.seen = n
		}
	}
	return s
}

// Subscription is one reader's place among the events. It is for one goroutine.
type Subscription struct {
	hub  *Hub
	seen uint64
	lost bool
}

// Position returns the id after which a new subscription would go on where this one is.
// It is empty while a resync is due.
func (s *Subscription) Position() string {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if s.lost {
		return ""
	}
	return s.hub.id(s.seen)
}

// Next waits for an event. It fails only when ctx ends.
func (s *Subscription) Next(ctx context.Context) (view.Event, error) {
	for {
		e, wake := s.take()
		if wake == nil {
			return e, nil
		}
		select {
		case <-wake:
		case <-ctx.Done():
			return view.Event{}, ctx.Err()
		}
	}
}

// take returns an event, or else a channel that is closed when there is one.
func (s *Subscription) take() (view.Event, <-chan struct{}) {
	h := s.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case s.lost || h.last-s.seen > ringSize:
		s.lost, s.seen = false, h.last
		return view.Event{ID: h.id(h.last), Type: view.EventResync}, nil
	case s.seen == h.last:
		return view.Event{}, h.wake
	}
	s.seen++
	return h.ring[s.seen%ringSize], nil
}

// Close ends the subscription. Call it once.
func (s *Subscription) Close() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.hub.readers--
	s.hub.left = time.Now()
}
