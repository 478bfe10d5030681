package workflows

import (
	"fmt"
	"time"

	"github.com/trellis-flow/trellis/internal/protocol"
	"github.com/trellis-flow/trellis/internal/wire"
)

// entryArchive is the state of moving a run's entries to the blob store.
type entryArchive struct {
	busy      bool
	notBefore time.Time
}

// archiveEntries keeps the state small, a page at a time. It is a local activity, so that the page is not stored a second time,
// as an argument. If the store is away, the run keeps its entries and goes on.
func (r *interpreter) archiveEntries() {
	a := &r.entryArchive
	if a.busy || r.now().Before(a.notBefore) {
		return
	}
	entries := r.m.ArchivableEntries()
	if len(entries) == 0 {
		return
	}
	a.busy = true
	future := r.local(protocol.ArchiveEntries, fmt.Sprintf("archive %d entries", len(entries)), entries)
	r.mustFinish(future, func() {
		var stored wire.Value
		if a.busy = false; future.Get(r.ctx, &stored) == nil {
			r.m.ArchiveEntries(entries, stored)
		} else {
			a.notBefore = r.now().Add(time.Minute)
		}
	})
}
