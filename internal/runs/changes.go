package runs

import (
	"maps"
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// visibilityLag is how long a change is assumed not to have reached Temporal's lists.
	visibilityLag = 30 * time.Second
	// maxRecent bounds the runs that a list checks for that reason.
	maxRecent = 128
)

// changes tracks the runs and pools that have changed, by Workflow Id.
type changes struct {
	local *lru.Cache[string, time.Time]
	// wake has a value while unreported is not empty.
	wake chan struct{}

	mu         sync.Mutex
	unreported map[string]struct{}
}

func newChanges() *changes {
	return &changes{local: newCache[string, time.Time](maxRecent), wake: make(chan struct{}, 1), unreported: map[string]struct{}{}}
}

// Changed notes that a run or a pool has changed, here or on another host. It does not block.
func (b *backend) Changed(workflowID string) {
	b.changes.local.Add(workflowID, time.Now())
	if b.o.Events.HasReaders() {
		b.changes.flag(workflowID)
	}
}

func (c *changes) since(id string, t time.Time) bool {
	at, _ := c.local.Peek(id)
	return at.After(t)
}

func (c *changes) recent() []string {
	horizon := time.Now().Add(-visibilityLag)
	return slices.DeleteFunc(c.local.Keys(), func(id string) bool { return !c.since(id, horizon) })
}

// flag asks for events about an id.
func (c *changes) flag(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unreported[id] = struct{}{}
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *changes) take() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids := slices.Collect(maps.Keys(c.unreported))
	clear(c.unreported)
	return ids
}
